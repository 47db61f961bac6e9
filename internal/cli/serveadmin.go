package cli

import (
	"net"

	"github.com/weirlimit/weir/admin"
	"github.com/weirlimit/weir/internal/banfile"
	"github.com/weirlimit/weir/internal/serve/listen"
	"github.com/weirlimit/weir/store/memory"
)

func (s *service) addAdmin() error {
	settings := s.file.Admin
	if settings == nil {
		return nil
	}
	options := admin.Options{Token: settings.Token, Hosts: settings.Hosts, SampleTraffic: s.sampleTraffic}
	// On loopback every other name is foreign, with a token or without.
	if addr, err := net.ResolveTCPAddr("tcp", settings.Listen); err == nil && addr.IP.IsLoopback() {
		options.Hosts = append([]string{settings.Listen}, settings.Hosts...)
	}
	s.admin = admin.New(s.limiter, options)
	s.closers = append(s.closers, s.admin.Close)
	s.listeners = append(s.listeners, listen.Listener{Name: "admin", Addr: settings.Listen, Handler: s.admin})
	return nil
}

// openBanFile makes bans outlive the process, if there is a rules file and no Redis.
func (s *service) openBanFile() error {
	inMemory, isMemory := s.store.(*memory.Store)
	if !isMemory || s.file.Path == "" {
		return nil
	}
	options := banfile.Options{Path: s.file.Store.StateFile, Logger: s.logger}
	if options.Path == "" {
		path, err := banfile.DefaultPath(s.file.Path)
		if err != nil {
			s.logger.Error("bans are not being saved, and a restart would lose them; set store.state_file or $STATE_DIRECTORY", "error", err)
			return nil
		}
		options.Path, options.BestEffort = path, true
	}
	saving, err := banfile.Open(inMemory, options)
	if err != nil {
		return err
	}
	s.store = saving
	if path, unsaved := saving.BanFile(); unsaved == nil {
		s.logger.Info("keeping bans", "state_file", path, "restored", saving.Stats().Bans)
	}
	return nil
}
