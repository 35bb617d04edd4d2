package config

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const hiddenText = "[hidden]"

// Secret is text that prints as [hidden].
type Secret string

func (Secret) String() string { return hiddenText }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return hiddenText }

// MarshalText hides the secret from JSON and logs.
func (Secret) MarshalText() ([]byte, error) { return []byte(hiddenText), nil }

// Store is certificates or a key: a file of PEM, JKS or PKCS12, or PEM itself.
type Store struct {
	File     string
	Inline   Secret
	Password Secret
}

// TLS says whom to trust, and who we are. With no Trust the system's roots apply.
type TLS struct {
	Trust, Identity, Key Store
	KeyPassword          Secret
	AnyHostname          bool
	MinVersion           uint16
	MaxVersion           uint16
	CipherSuites         []uint16
}

// SASL is one mechanism's credentials.
type SASL struct {
	Mechanism  string // as Kafka spells it
	Username   string // the OAuth client id, or the Kerberos principal
	Password   Secret // the OAuth client secret
	Extensions map[string]string

	TokenURL, Scope string
	TokenTrust      Store

	Keytab, ServiceName, Krb5Config string
}

// secretKeys are never printed.
var secretKeys = []string{"password", "key_password", "keystore_password", "truststore_password", "token_ca_password", "client_secret"}

var yamlReference = regexp.MustCompile(`^\$\{(env|file):([^}]+)\}$`)

// secret keeps spaces, and resolves ${env:NAME} and ${file:PATH}.
func (v value) secret() Secret {
	text, ok := v.scalar()
	if v.exists() && !ok {
		v.fail("needs a single value, in single quotes")
	}
	switch parts := yamlReference.FindStringSubmatch(text); {
	case parts == nil:
	case parts[1] == "env":
		if text = v.tree.getenv(parts[2]); text == "" {
			v.fail(fmt.Sprintf("the variable %s is not set", parts[2]))
		}
	default:
		data, err := readFile(parts[2])
		if text = strings.TrimRight(string(data), "\r\n"); err != nil {
			v.fail(err.Error())
		}
	}
	return Secret(text)
}

// bareBase64 is a key that has lost its BEGIN line, and must not be taken for a name.
var bareBase64 = regexp.MustCompile(`^\s*M[A-Za-z0-9+/=\s]{60,}$`)

func isPEM(text string) bool { return strings.Contains(text, "-----BEGIN") }

// readStore reads whichever of the keys is set.
func readStore(v value, password string, keys ...string) (s Store) {
	for _, key := range keys {
		if !v.key(key).exists() {
			continue
		} else if s != (Store{}) {
			v.key(key).fail("does not go with " + keys[0] + "; give one or the other")
		}
		switch text := v.key(key).secret(); {
		case isPEM(string(text)):
			s.Inline = text
		case bareBase64.MatchString(string(text)) || strings.Contains(string(text), "\n") || text == "":
			v.key(key).fail("is neither a file's name nor PEM with its BEGIN line")
		default:
			s.File = strings.TrimSpace(string(text))
		}
	}
	if password != "" {
		s.Password = v.key(password).secret()
	}
	return s
}

func readTLS(v value) *TLS {
	if !v.exists() {
		return nil
	}
	t := &TLS{
		Trust: readStore(v, "truststore_password", "truststore", "ca"), Identity: readStore(v, "keystore_password", "keystore", "cert"),
		Key: readStore(v, "", "key"), KeyPassword: v.key("key_password").secret(), AnyHostname: !v.key("verify_hostname").boolean(true),
		MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13,
	}
	if v.key("key").exists() && !v.key("cert").exists() {
		v.key("key").fail("needs its certificate beside it")
	}
	if protocols := v.key("protocols"); protocols.exists() {
		names := strings.ToLower(protocols.joined())
		old, current := strings.Contains(names, "1.2"), strings.Contains(names, "1.3")
		switch {
		case !old && !current:
			protocols.fail("names neither TLSv1.2 nor TLSv1.3, and older ones are not spoken")
		case !old:
			t.MinVersion = tls.VersionTLS13
		case !current:
			t.MaxVersion = tls.VersionTLS12
		}
	}
	t.readSuites(v.key("cipher_suites"))
	return t
}

// readSuites narrows TLS 1.2 to the named suites. Those of 1.3 go together or not at all.
func (t *TLS) readSuites(v value) {
	if !v.exists() {
		return
	}
	modern := false
	for _, suite := range tls.CipherSuites() {
		switch {
		case !slices.Contains(v.words(), suite.Name):
		case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
			modern = true
		default:
			t.CipherSuites = append(t.CipherSuites, suite.ID)
		}
	}
	if !modern {
		t.MaxVersion = min(t.MaxVersion, tls.VersionTLS12)
	}
	if t.CipherSuites == nil {
		t.MinVersion = tls.VersionTLS13
	}
	if t.MinVersion > t.MaxVersion {
		v.fail("names no suite that is spoken here, such as TLS_AES_256_GCM_SHA384 or TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384")
	}
}

var mechanismKeys = map[string][]string{
	"PLAIN": {"username", "password"}, "SCRAM-SHA-256": {"username", "password"}, "SCRAM-SHA-512": {"username", "password"},
	"OAUTHBEARER": {"token_url", "client_id", "client_secret", "scope", "extensions", "token_ca", "token_ca_password"},
	"GSSAPI":      {"principal", "keytab", "service_name", "krb5_config"},
}

func readSASL(v value) *SASL {
	if !v.exists() {
		return nil
	}
	s := &SASL{Mechanism: strings.ToUpper(v.key("mechanism").required("scram-sha-512").choice("plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "gssapi"))}
	for _, key := range v.keys() {
		if key != "mechanism" && slices.Contains(sections["clusters.*.sasl"], key) && !slices.Contains(mechanismKeys[s.Mechanism], key) {
			v.key(key).fail("does not apply to " + s.Mechanism)
		}
	}
	switch s.Mechanism {
	case "OAUTHBEARER":
		s.readOAuth(v)
	case "GSSAPI":
		s.Username, s.Keytab = v.key("principal").required("mirror@EXAMPLE.COM").textOr(""), v.key("keytab").required("/etc/mirrord/mirror.keytab").textOr("")
		s.ServiceName, s.Krb5Config = v.key("service_name").textOr("kafka"), v.key("krb5_config").textOr(v.tree.getenv("KRB5_CONFIG"))
	default:
		s.Username, s.Password = v.key("username").required("mirror").textOr(""), v.key("password").required("'${env:KAFKA_PASSWORD}'").secret()
	}
	return s
}

func (s *SASL) readOAuth(v value) {
	s.Username, s.Password = v.key("client_id").required("mirror").textOr(""), v.key("client_secret").required("'${env:CLIENT_SECRET}'").secret()
	s.TokenURL, s.Scope = v.key("token_url").required("https://login.example.com/token").textOr(""), v.key("scope").textOr("")
	if u, err := url.Parse(s.TokenURL); s.TokenURL != "" && (err != nil || u.Scheme != "https" && u.Scheme != "http" || u.User != nil) {
		v.key("token_url").fail("must be an https or http address, with no password in it")
	}
	s.TokenTrust, s.Extensions = readStore(v, "token_ca_password", "token_ca"), map[string]string{}
	if _, isScalar := v.key("extensions").scalar(); isScalar {
		v.key("extensions").fail("must be a map, like {logicalCluster: lkc-1}")
	}
	for _, name := range v.key("extensions").keys() {
		s.Extensions[name] = v.key("extensions").key(name).textOr("")
	}
}
