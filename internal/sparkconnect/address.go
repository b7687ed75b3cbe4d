package sparkconnect

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"fletching/feature"
)

const defaultPort = "15002"

// address is what a connection string such as sc://host:15002/;use_ssl=true;token=T says.
type address struct {
	host, port  string
	token, user string
	// secure is nil if the string leaves it open.
	secure *bool
	// headers are the other parameters, as names and values in turn.
	headers []string
}

// parseAddress never repeats the text in an error, since it may hold a token.
func parseAddress(text string) (a address, err error) {
	place, parameters, _ := strings.Cut(text, ";")
	parsed, err := url.Parse(place)
	if err != nil || parsed.Scheme != "sc" || parsed.Hostname() == "" || parsed.User != nil || parsed.RawQuery != "" || len(parsed.Path) > 1 {
		return a, feature.Errorf(feature.Invalid, "the url must look like sc://host:15002, or sc://host:15002/;use_ssl=true")
	}
	a.host, a.port = parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort)
	for parameter := range strings.FieldsFuncSeq(parameters, func(r rune) bool { return r == ';' }) {
		name, escaped, paired := strings.Cut(parameter, "=")
		value, err := url.PathUnescape(escaped)
		if !paired || err != nil {
			return a, feature.Errorf(feature.Invalid, "each parameter of the url must be ;name=value, with the value percent-encoded")
		}
		switch strings.ToLower(name) {
		case "token":
			a.token = value
		case "user_id":
			a.user = value
		case "use_ssl":
			secure, err := strconv.ParseBool(value)
			if a.secure = &secure; err != nil {
				return a, feature.Errorf(feature.Invalid, "use_ssl must be true or false")
			}
		default:
			a.headers = append(a.headers, name, value)
		}
	}
	return a, nil
}

func (a address) String() string { return net.JoinHostPort(a.host, a.port) }

// secrets are the token, and the values of the headers, which could be credentials.
func (a address) secrets() []string {
	secrets := []string{a.token}
	for i := 1; i < len(a.headers); i += 2 {
		secrets = append(secrets, a.headers[i])
	}
	return secrets
}

// transport chooses TLS wherever a token would leave the machine.
func (a address) transport(caFile string) (credentials.TransportCredentials, error) {
	exposed := a.token != "" && a.host != "localhost" && !net.ParseIP(a.host).IsLoopback()
	needed := exposed || caFile != ""
	switch {
	case a.secure != nil && !*a.secure && needed:
		return nil, feature.Errorf(feature.Invalid, "a ca_file, or a token for another machine, needs TLS; remove use_ssl=false")
	case !needed && (a.secure == nil || !*a.secure):
		return insecure.NewCredentials(), nil
	case caFile == "":
		return credentials.NewTLS(&tls.Config{}), nil
	}
	certificates, err := os.ReadFile(caFile)
	if err != nil {
		return nil, feature.Errorf(feature.Invalid, "cannot read ca_file: %v", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, feature.Errorf(feature.Invalid, "ca_file %s holds no PEM certificate", caFile)
	}
	return credentials.NewTLS(&tls.Config{RootCAs: roots}), nil
}
