// Package connection checks the settings that say how to reach a Temporal cluster.
package connection

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"go.temporal.io/sdk/client"
)

// Settings say how to reach the cluster.
type Settings struct {
	// Address is the frontend's host, and its port unless that is 7233.
	Address   string `env:"DATALAYER_TEMPORAL_ADDRESS"`
	Namespace string `env:"DATALAYER_TEMPORAL_NAMESPACE" envDefault:"datalayer"`

	// TLS is implied by an https address and by every setting below, so a key is never sent in the clear.
	TLS        bool   `env:"DATALAYER_TEMPORAL_TLS" envDefault:"false"`
	CAFile     string `env:"DATALAYER_TEMPORAL_TLS_CA_FILE"`
	ServerName string `env:"DATALAYER_TEMPORAL_TLS_SERVER_NAME"`
	// CertFile and KeyFile are the client's certificate. They are read for each connection, so they can be rotated.
	CertFile string `env:"DATALAYER_TEMPORAL_TLS_CERT_FILE"`
	KeyFile  string `env:"DATALAYER_TEMPORAL_TLS_KEY_FILE"`

	APIKey string `env:"DATALAYER_TEMPORAL_API_KEY"`
	// APIKeyFile is read for each call, so it can be rotated. It wins over APIKey.
	APIKeyFile string `env:"DATALAYER_TEMPORAL_API_KEY_FILE"`
}

// Validate reports every setting that is wrong, without connecting.
func (s Settings) Validate() error {
	_, err := s.ClientOptions()
	return err
}

// ClientOptions returns the options of a client that connects so.
func (s Settings) ClientOptions() (client.Options, error) {
	hostPort, https, addressErr := s.hostPort()
	options := client.Options{HostPort: hostPort, Namespace: s.Namespace}
	var namespaceErr, tlsErr, keyErr error
	if s.Namespace == "" {
		namespaceErr = errors.New("DATALAYER_TEMPORAL_NAMESPACE is empty")
	}
	if s.TLS || https || cmp.Or(s.CAFile, s.ServerName, s.CertFile, s.KeyFile, s.APIKey, s.APIKeyFile) != "" {
		options.ConnectionOptions.TLS, tlsErr = s.tlsConfig()
	}
	if s.APIKey != "" || s.APIKeyFile != "" {
		options.Credentials = client.NewAPIKeyDynamicCredentials(func(context.Context) (string, error) { return s.apiKey() })
		_, keyErr = s.apiKey()
	}
	return options, errors.Join(addressErr, namespaceErr, tlsErr, keyErr)
}

// hostPort also takes the address as a URL, which is how other tools print it.
func (s Settings) hostPort() (hostPort string, https bool, err error) {
	text := strings.TrimSpace(s.Address)
	if text == "" {
		return "", false, errors.New("DATALAYER_TEMPORAL_ADDRESS is empty: set it to the Temporal frontend's host:7233")
	}
	if !strings.Contains(text, "://") {
		text = "grpc://" + text
	}
	address, err := url.Parse(text)
	if err == nil && address.Hostname() != "" && address.User == nil && strings.Trim(address.Path, "/") == "" {
		switch hostPort = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "7233")); address.Scheme {
		case "grpc", "http":
			return hostPort, false, nil
		case "grpcs", "https":
			return hostPort, true, nil
		}
	}
	// The value is not quoted, since what is wrong with it may be a password.
	return "", false, errors.New("DATALAYER_TEMPORAL_ADDRESS must be a host and a port, such as temporal:7233")
}

func (s Settings) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: s.ServerName, MinVersion: tls.VersionTLS12}
	if s.CAFile != "" {
		pem, err := os.ReadFile(s.CAFile)
		if err != nil {
			return nil, fmt.Errorf("DATALAYER_TEMPORAL_TLS_CA_FILE: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("DATALAYER_TEMPORAL_TLS_CA_FILE: %s holds no PEM certificate", s.CAFile)
		}
	}
	if s.CertFile == "" && s.KeyFile == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("DATALAYER_TEMPORAL_TLS_CERT_FILE and DATALAYER_TEMPORAL_TLS_KEY_FILE must name a certificate and its key: %w", err)
		}
		return &certificate, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func (s Settings) apiKey() (string, error) {
	if s.APIKeyFile == "" {
		return s.APIKey, nil
	}
	content, err := os.ReadFile(s.APIKeyFile)
	if err != nil {
		return "", fmt.Errorf("DATALAYER_TEMPORAL_API_KEY_FILE: %w", err)
	}
	key := strings.TrimSpace(string(content))
	if key == "" {
		return "", fmt.Errorf("DATALAYER_TEMPORAL_API_KEY_FILE: %s is empty", s.APIKeyFile)
	}
	return key, nil
}
