package redis

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/weirlimit/weir/internal/testenv"
	"github.com/weirlimit/weir/internal/testenv/redistest"
)

// writeCertificate writes a certificate for localhost that is its own authority.
func writeCertificate(t *testing.T) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour), DNSNames: []string{"localhost"}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "test"
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	cert, key = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	must(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return cert, key
}

// tlsPort returns a free port, and the arguments that make a server speak TLS there.
func tlsPort(t *testing.T, cert, key string, more ...string) (port string, args []string) {
	port = strconv.Itoa(testenv.FreePort(t))
	return port, append([]string{"--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert}, more...)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, key := writeCertificate(t)
	port, args := tlsPort(t, cert, key)
	redistest.Start(t, args...).WaitPort("127.0.0.1:" + port)
	files := "?ca=" + cert + "&cert=" + cert + "&key=" + key
	useEverything(t, Options{URL: "rediss://localhost:" + port + files})
	failsToStart(t, Options{URL: "rediss://localhost:" + port}, "unknown authority")
	failsToStart(t, Options{URL: "rediss://127.0.0.1:" + port + files}, "certificate for 127.0.0.1")
	useEverything(t, Options{URL: "rediss://127.0.0.1:" + port + files + "&server_name=localhost"})
	failsToStart(t, Options{URL: "rediss://localhost:" + port + files + "&server_name=other"}, "not other")

	pair, err := tls.LoadX509KeyPair(cert, key)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	useEverything(t, Options{URL: "redis://localhost:" + port, TLS: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}})
}

func TestNodesThatAnnounceAddressesAnswerToTheURLsName(t *testing.T) {
	t.Parallel()
	cert, key := writeCertificate(t)
	files := "?ca=" + cert + "&cert=" + cert + "&key=" + key
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		port, args := tlsPort(t, cert, key, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-announce-ip", "127.0.0.1")
		node := redistest.Start(t, args...)
		node.TakeSlots(0, 1)
		node.Await("cluster_state:ok", "CLUSTER", "INFO")
		useEverything(t, Options{URL: "rediss://localhost:" + port + files + "&addr=localhost:" + port})
	})
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		primaryPort, args := tlsPort(t, cert, key)
		redistest.Start(t, args...).WaitPort("127.0.0.1:" + primaryPort)
		port, args := tlsPort(t, cert, key, "--tls-replication", "yes")
		redistest.StartSentinel(t, primaryPort, args...).WaitPort("127.0.0.1:" + port)
		useEverything(t, Options{URL: "rediss://localhost:" + port + files + "&master_set=" + redistest.SetName})
	})
}
