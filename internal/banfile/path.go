package banfile

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"

	"github.com/weirlimit/weir/internal/statedir"
)

// DefaultPath returns the ban file of a rules file. It goes by the rules file's
// path as given, not by where links lead, since Kubernetes moves those.
func DefaultPath(rulesFile string) (string, error) {
	absolute, err := filepath.Abs(rulesFile)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(absolute))
	name := fmt.Sprintf("bans-%x.json", sum[:8])
	folder, err := statedir.Path()
	return filepath.Join(folder, name), err
}
