package cli

import (
	"net"

	"github.com/weirlimit/weir/admin"
	"github.com/weirlimit/weir/internal/serve/listen"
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
