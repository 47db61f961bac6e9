package cli

import (
	"crypto/tls"
	"fmt"
	"log/slog"

	"github.com/weirlimit/weir/config"
	"github.com/weirlimit/weir/internal/serve/listen"
)

type validateCmd struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The rules file."`
}

func (c *validateCmd) Run(con *console) error {
	file, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	if err := file.ValidateServing(); err != nil {
		return err
	}
	if err := file.ValidateLists(); err != nil {
		return err
	}
	if _, err := gatewayTLS(file, con.logger); err != nil {
		return err
	}
	for _, warning := range file.Warnings() {
		fmt.Fprintln(con.stdout, "warning:", warning)
	}
	fmt.Fprintf(con.stdout, "%s is valid: %s\n", c.Config, counted(len(file.Limiter.Rules), "rule"))
	return nil
}

// gatewayTLS loads the gateway's certificate, if it has one.
func gatewayTLS(file *config.File, logger *slog.Logger) (*tls.Config, error) {
	if file.Gateway == nil || file.Gateway.TLS.Cert == "" {
		return nil, nil
	}
	settings, err := listen.LoadTLS(file.Gateway.TLS.Cert, file.Gateway.TLS.Key, logger)
	if err != nil {
		return nil, file.Errorf("gateway.tls", "%v; give a PEM certificate chain and its key, in files that weir may read", err)
	}
	return settings, nil
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
