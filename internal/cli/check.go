package cli

import (
	"github.com/weirlimit/weir/config"
	"github.com/weirlimit/weir/internal/serve/check"
	"github.com/weirlimit/weir/internal/serve/listen"
)

func (s *service) addCheck() (err error) {
	if s.file.Check == nil {
		return nil
	}
	if s.check, err = check.New(s.limiter, s.logger, checkSettings(s.file)); err != nil {
		return err
	}
	s.listeners = append(s.listeners, listen.Listener{Name: "check", Addr: s.file.Check.Listen, Handler: s.check})
	return nil
}

// checkSettings needs a file that has a check section.
func checkSettings(file *config.File) check.Settings {
	return check.Settings{Callers: file.Check.Callers, TrustedProxies: file.Limiter.TrustedProxies}
}
