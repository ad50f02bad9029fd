package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// tlsFiles is the file's form of a [tls.Config].
type tlsFiles struct {
	CAFile, CertFile, KeyFile string
	ServerName                string
}

// tls reads true, false or a section, which also turns it on.
func (l *loader) tls(node *yaml.Node, at path, v reflect.Value) {
	on := true
	var files tlsFiles
	if node.Kind == yaml.ScalarNode {
		l.decode(node, at, reflect.ValueOf(&on).Elem())
	} else {
		l.decode(node, at, reflect.ValueOf(&files).Elem())
	}
	if !on {
		v.SetZero()
		return
	}
	l.tlsFiles = files
	c := new(tls.Config)
	if !v.IsNil() {
		c = v.Interface().(*tls.Config).Clone()
	}
	v.Set(reflect.ValueOf(c))

	if files.ServerName != "" {
		c.ServerName = files.ServerName
	}
	caAt, certAt, keyAt := at.with("ca_file"), at.with("cert_file"), at.with("key_file")
	if ca := l.readPEM(caAt, files.CAFile); ca != nil {
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(ca) {
			l.refuse(caAt, "the file has no PEM certificate")
		}
	}
	cert, key := l.readPEM(certAt, files.CertFile), l.readPEM(keyAt, files.KeyFile)
	if l.has(certAt) != l.has(keyAt) {
		l.refuse(at, "needs both cert_file and key_file, or neither")
	} else if cert != nil && key != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			l.refuse(certAt, "%v", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
}

// readPEM returns nil without a name, or after a mistake. That leaves the name out, as it may be a pasted key.
func (l *loader) readPEM(at path, name string) (pem []byte) {
	if name == "" {
		return nil
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(l.file), name)
	}
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		pem, err = io.ReadAll(io.LimitReader(file, 4<<20))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		l.refuse(at, "cannot read the file: %v (a relative path starts at the configuration file's directory)", failed.Err)
		return nil
	}
	return pem
}
