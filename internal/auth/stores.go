package auth

// Key and trust stores, told apart by their content.

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"mirrord/config"
	"mirrord/internal/vfs"
)

const maxStoreBytes = 8 << 20

var (
	errStorePassword = errors.New("the store's password is wrong or missing")
	errKeyPassword   = errors.New("the key's password is wrong or missing")
)

// contents is what a store holds.
type contents struct {
	certificates []*x509.Certificate
	keys         []crypto.PrivateKey
}

// opener has the passwords for one store. Keys are read only if wantKeys is set.
type opener struct {
	password, keyPassword string
	wantKeys              bool
	contents
}

func open(s config.Store, keyPassword config.Secret, wantKeys bool) (c contents, err error) {
	data := []byte(s.Inline)
	if s.File != "" {
		if data, err = vfs.ReadFile(vfs.OS{}, s.File, maxStoreBytes); err != nil {
			return c, err
		}
	}
	o := &opener{password: string(s.Password), keyPassword: string(cmp.Or(keyPassword, s.Password)), wantKeys: wantKeys}
	switch {
	case bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}):
		err = o.readJKS(data)
	case bytes.Contains(data, []byte("-----BEGIN")):
		err = o.readPEM(string(data))
	case bytes.HasPrefix(data, []byte{0x30}):
		err = o.readDER(data)
	default:
		err = errors.New("it is not PEM, JKS or PKCS12; convert it with keytool -importkeystore")
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w", cmp.Or(s.File, "the inline PEM"), err)
	}
	return o.contents, nil
}

func (o *opener) addCertificate(der []byte) error {
	certificate, err := x509.ParseCertificate(der)
	if err == nil {
		o.certificates = append(o.certificates, certificate)
	}
	return err
}

func (o *opener) readJKS(data []byte) error {
	store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	err := store.Load(bytes.NewReader(data), []byte(o.password))
	if err != nil && !strings.Contains(err.Error(), "invalid digest") {
		return fmt.Errorf("the JKS store is damaged: %w", err)
	} else if err != nil && o.password != "" { // as in Java, no password means no check
		return errStorePassword
	}
	for _, alias := range store.Aliases() {
		if trusted, err := store.GetTrustedCertificateEntry(alias); err == nil {
			_ = o.addCertificate(trusted.Certificate.Content) // a JVM's cacerts has some that Go does not parse
			continue
		}
		chain, err := store.GetPrivateKeyEntryCertificateChain(alias)
		for _, certificate := range chain {
			err = cmp.Or(err, o.addCertificate(certificate.Content))
		}
		if err == nil && o.wantKeys {
			entry, locked := store.GetPrivateKeyEntry(alias, []byte(o.keyPassword))
			if locked != nil {
				return errKeyPassword
			}
			err = o.addKey(entry.PrivateKey)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *opener) readDER(data []byte) error {
	if o.addCertificate(data) == nil {
		return nil
	}
	key, leaf, chain, err := pkcs12.DecodeChain(data, o.password)
	if err == nil {
		o.keys, o.certificates = append(o.keys, key), slices.Concat(chain, []*x509.Certificate{leaf})
		return nil
	}
	var unsupported pkcs12.NotImplementedError
	switch trusted, notTrustStore := pkcs12.DecodeTrustStore(data, o.password); {
	case notTrustStore == nil:
		o.certificates = trusted
		return nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword) || o.password == "":
		return errStorePassword
	case errors.As(err, &unsupported):
		return fmt.Errorf("it uses an unsupported algorithm (%w); export it again with AES", err)
	case !o.wantKeys:
		return errors.New("it marks no certificate as trusted; make it with keytool -importcert, or give the PEM itself")
	}
	return fmt.Errorf("cannot read it as PKCS12 with one key, under the store's own password: %w", err)
}

// pemBlock also finds blocks that have lost their line ends in a properties file.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN\s*([A-Z0-9 ]+?)\s*-----(.*?)-----END`)

func (o *opener) readPEM(text string) error {
	for _, parts := range pemBlock.FindAllStringSubmatch(text, -1) {
		kind, isKey := parts[1], strings.HasSuffix(parts[1], "PRIVATE KEY")
		if isKey && !o.wantKeys || !isKey && kind != "CERTIFICATE" {
			continue
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(strings.ReplaceAll(parts[2], `\n`, " ")), ""))
		if block, _ := pem.Decode([]byte(parts[0] + " " + kind + "-----")); block != nil && len(block.Headers) > 0 {
			return errors.New("its key is encrypted in OpenSSL's old way, an unsupported algorithm; convert it with openssl pkcs8 -topk8")
		} else if err != nil {
			return fmt.Errorf("its %s is not valid base64", kind)
		}
		switch {
		case kind == "ENCRYPTED PRIVATE KEY":
			err = o.addEncryptedKey(der)
		case isKey:
			err = o.addKey(der)
		default:
			err = o.addCertificate(der)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *opener) addKey(der []byte) error {
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		key, err = x509.ParsePKCS1PrivateKey(der)
	}
	if err != nil {
		key, err = x509.ParseECPrivateKey(der)
	}
	if err != nil {
		return errors.New("its key has an unsupported algorithm; use RSA, EC or Ed25519")
	}
	o.keys = append(o.keys, key)
	return nil
}
