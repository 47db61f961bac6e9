package banfile

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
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
	// systemd gives a list if the unit names several.
	if folders := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(folders) > 0 {
		return filepath.Join(folders[0], name), nil
	}
	folder, err := userStateFolder()
	if err != nil {
		return "", err
	}
	return filepath.Join(folder, "weir", name), nil
}

func userStateFolder() (string, error) {
	if folder := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(folder) {
		return folder, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}
