package banfile

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/weirlimit/weir/store"
)

func TestBanOnAKeyOutlivesARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bans.json")
	var key store.Key
	key.Start("api")
	key.AddText("secret")
	if _, err := start(t, path).store.BanKey(t.Context(), "api", key.String(), time.Hour); err != nil {
		t.Fatal(err)
	}
	next := start(t, path).store
	if left := next.KeyBan(&key); left < 50*time.Minute {
		t.Fatalf("the ban has %v left", left)
	}
	if lifted, err := next.Lift(t.Context(), store.Selector{Rule: "api", Key: key.String()}); err != nil || len(lifted) != 1 || !lifted[0].Manual() {
		t.Fatalf("lifted %v, %v", lifted, err)
	}
	if left := start(t, path).store.KeyBan(&key); left != 0 {
		t.Errorf("the lifted ban came back for %v", left)
	}
}
