package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	krb5 "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/xdg-go/scram"

	"mirrord/config"
	"mirrord/internal/vfs"
)

// SASL is one cluster's credentials. It is safe for concurrent use.
type SASL struct {
	config.SASL

	mu                 sync.Mutex
	token              string
	renewAt, expiresAt time.Time
}

// NewSASL gives nil for nil.
func NewSASL(cfg *config.SASL) *SASL {
	if cfg == nil {
		return nil
	}
	return &SASL{SASL: *cfg}
}

// Check reads every cluster's stores and keytab, without the network.
func Check(cfg *config.Config) (err error) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Clusters)) {
		c := cfg.Clusters[name]
		if fault := cmp.Or(NewTLS(c.TLS).Check(), NewSASL(c.SASL).check()); fault != nil {
			err = errors.Join(err, fmt.Errorf("cluster %s: %w", name, fault))
		}
	}
	if fault := ForHTTP(cfg.HTTP).Check(); fault != nil {
		err = errors.Join(err, fmt.Errorf("http: %w", fault))
	}
	return err
}

func (s *SASL) check() error {
	if s == nil {
		return nil
	} else if s.Mechanism == sarama.SASLTypeGSSAPI {
		_, err := s.kerberos()
		return err
	}
	return new(material).readTrust(s.TokenTrust)
}

// Apply makes sarama authenticate one connection.
func (s *SASL) Apply(ctx context.Context, cfg *sarama.Config) (err error) {
	if s == nil {
		return nil
	}
	sasl := &cfg.Net.SASL
	sasl.Enable, sasl.Version, sasl.Mechanism = true, sarama.SASLHandshakeV1, sarama.SASLMechanism(s.Mechanism)
	sasl.User, sasl.Password = s.Username, string(s.Password)
	switch s.Mechanism {
	case sarama.SASLTypeSCRAMSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case sarama.SASLTypeSCRAMSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	case sarama.SASLTypeOAuth:
		token := &sarama.AccessToken{Extensions: s.Extensions}
		token.Token, err = s.fetchToken(ctx)
		sasl.TokenProvider = provider{token}
	case sarama.SASLTypeGSSAPI:
		sasl.GSSAPI, err = s.kerberos()
	}
	return err
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

// Begin takes the name and password as they are, since Kafka applies no SASLprep.
func (c *scramClient) Begin(user, password, authzID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authzID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

func (s *SASL) kerberos() (sarama.GSSAPIConfig, error) {
	user, realm, _ := strings.Cut(s.Username, "@")
	cfg := sarama.GSSAPIConfig{
		AuthType: sarama.KRB5_KEYTAB_AUTH, KeyTabPath: s.Keytab, KerberosConfigPath: cmp.Or(s.Krb5Config, "/etc/krb5.conf"),
		ServiceName: s.ServiceName, Username: user, Realm: realm, DisablePAFXFAST: true,
	}
	realms, err := krb5.Load(cfg.KerberosConfigPath)
	if err != nil {
		return cfg, fmt.Errorf("read the Kerberos configuration: %w; set krb5_config or KRB5_CONFIG", err)
	}
	cfg.Realm = cmp.Or(realm, realms.LibDefaults.DefaultRealm)
	data, err := vfs.ReadFile(vfs.OS{}, s.Keytab, maxStoreBytes)
	if err != nil {
		return cfg, fmt.Errorf("read the keytab: %w", err)
	}
	keys := keytab.New()
	if keys.Unmarshal(data) != nil { // its errors quote the keys
		return cfg, fmt.Errorf("%s is not a keytab", s.Keytab)
	}
	for _, entry := range keys.Entries {
		if entry.Principal.String() == user+"@"+cfg.Realm {
			return cfg, nil
		}
	}
	return cfg, fmt.Errorf("the keytab %s has no key for %s@%s; list its principals with klist -k", s.Keytab, user, cfg.Realm)
}
