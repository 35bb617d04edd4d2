package config

const (
	hiddenText = "[hidden]"
	// minHiddenBytes is the shortest secret that is looked for inside other text.
	// Anything shorter would blank out whole messages.
	minHiddenBytes = 4
)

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
