package auth

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

const maxIterations = 10_000_000

var (
	pbes2 = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	// tripleDES is what Kafka's users are told to choose, since Java's client reads no PBES2.
	tripleDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

	errDamagedKey = errors.New("its encrypted key is damaged")
)

func (o *opener) addEncryptedKey(der []byte) error {
	var sealed struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}
	if _, err := asn1.Unmarshal(der, &sealed); err != nil || len(sealed.Data) == 0 || len(sealed.Data)%des.BlockSize != 0 {
		return errDamagedKey
	} else if o.keyPassword == "" {
		return errKeyPassword
	}
	switch algorithm := sealed.Algorithm.Algorithm; {
	case algorithm.Equal(tripleDES):
		return o.addTripleDESKey(sealed.Algorithm.Parameters.FullBytes, sealed.Data)
	case !algorithm.Equal(pbes2):
		return fmt.Errorf("its key is encrypted with an unsupported algorithm (%s); convert it with openssl pkcs8 -topk8 -v2 aes256", algorithm)
	}
	key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(o.keyPassword))
	if err != nil && strings.Contains(err.Error(), "unsupported") {
		return fmt.Errorf("its key is encrypted with an unsupported algorithm: %w", err)
	} else if err != nil {
		return errKeyPassword
	}
	o.keys = append(o.keys, key)
	return nil
}

func (o *opener) addTripleDESKey(parameters, data []byte) error {
	var p struct {
		Salt       []byte
		Iterations int
	}
	if _, err := asn1.Unmarshal(parameters, &p); err != nil || len(p.Salt) == 0 || p.Iterations > maxIterations {
		return errDamagedKey
	}
	block, err := des.NewTripleDESCipher(derive(o.keyPassword, p.Salt, p.Iterations, 1)[:24])
	if err != nil {
		return err
	}
	cipher.NewCBCDecrypter(block, derive(o.keyPassword, p.Salt, p.Iterations, 2)[:des.BlockSize]).CryptBlocks(data, data)
	if o.addKey(data[:max(0, len(data)-int(data[len(data)-1]))]) != nil {
		return errKeyPassword
	}
	return nil
}

// derive gives 40 bytes by RFC 7292, appendix B.2. purpose is 1 for a key and 2 for an IV.
func derive(password string, salt []byte, iterations int, purpose byte) (out []byte) {
	const v = sha1.BlockSize
	fill := func(b []byte) []byte {
		n := (len(b) + v - 1) / v * v
		return bytes.Repeat(b, n/len(b)+1)[:n]
	}
	var wide []byte
	for _, unit := range append(utf16.Encode([]rune(password)), 0) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := append(fill(salt), fill(wide)...)
	for range 2 {
		sum := sha1.Sum(append(bytes.Repeat([]byte{purpose}, v), input...))
		for range iterations - 1 {
			sum = sha1.Sum(sum[:])
		}
		out = append(out, sum[:]...)
		for start, addend := 0, fill(sum[:]); start < len(input); start += v {
			for i, carry := v-1, 1; i >= 0; i-- {
				carry += int(input[start+i]) + int(addend[i])
				input[start+i], carry = byte(carry), carry>>8
			}
		}
	}
	return out
}
