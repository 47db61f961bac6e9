package listen

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"
)

// rereadInterval is how soon a renewed certificate is in use.
const rereadInterval = time.Minute

// LoadTLS returns settings that serve a certificate from two PEM files, and
// keep up with their renewal.
func LoadTLS(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	current, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	certificate, readAt := &current, time.Now()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) < rereadInterval {
			return certificate, nil
		}
		readAt = time.Now()
		if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err != nil {
			logger.Warn("keeping the old TLS certificate", "error", err)
		} else {
			certificate = &renewed
		}
		return certificate, nil
	}}, nil
}
