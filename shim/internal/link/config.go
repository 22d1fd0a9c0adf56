package link

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// Config says where the service is and how to reach it.
type Config struct {
	Servers                   []string
	CAFile, CertFile, KeyFile string
	Plaintext                 bool
	CallTimeout               time.Duration
}

// Check finds the mistakes that no retry would mend.
func (c Config) Check() error {
	switch {
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("certFile and keyFile go together")
	case c.Plaintext && c.hasFiles():
		return errors.New("plaintext cannot be used with caFile, certFile or keyFile")
	}
	for _, server := range c.Servers {
		if _, err := c.credentials(server); err != nil {
			return err
		}
	}
	return nil
}

func (c Config) hasFiles() bool {
	return c.CAFile != "" || c.CertFile != ""
}

// credentials reads the files anew for each connection, which picks up renewed certificates.
func (c Config) credentials(server string) (credentials.TransportCredentials, error) {
	host, _, err := net.SplitHostPort(server)
	if err != nil {
		return nil, fmt.Errorf("address: expected HOST:PORT, not %q", server)
	}
	isLoopback := host == "localhost" || net.ParseIP(host).IsLoopback()
	if c.Plaintext || (isLoopback && !c.hasFiles()) {
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("caFile: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("caFile: %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("certFile and keyFile: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}
