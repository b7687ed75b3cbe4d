package feature

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// A shorter text would be given away by the words that it is cut out of.
const shortestSecret = 6

// Scrub takes secrets out of a text, as they are or as a URL has them.
func Scrub(text string, secrets []string) string {
	// One may hold another.
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if len(secret) >= shortestSecret {
			text = strings.NewReplacer(url.QueryEscape(secret), "***", secret, "***").Replace(text)
		}
	}
	return text
}

// Censor returns an error of the same code whose message has passed through [Scrub], and then through redact.
func Censor(err error, secrets []string, redact func(string) string) error {
	if err == nil {
		return nil
	}
	message := redact(Scrub(err.Error(), secrets))
	if message == err.Error() {
		return err
	}
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, ended) {
			return ended
		}
	}
	return &Error{Code: CodeOf(err), Message: message}
}

// Hide takes the texts of the call's resources out of an error, since a group's own code may repeat them.
func (c *Call) Hide(err error) error { return Censor(err, secretsIn(c.Resources), strings.Clone) }

// secretsIn lists the texts in a value, and the passwords of those that are URLs.
func secretsIn(value any) (secrets []string) {
	switch value := value.(type) {
	case string:
		if parsed, err := url.Parse(value); err == nil {
			password, _ := parsed.User.Password()
			secrets = append(secrets, password)
		}
		secrets = append(secrets, value)
	case []any:
		for _, item := range value {
			secrets = append(secrets, secretsIn(item)...)
		}
	case map[string]any:
		for _, item := range value {
			secrets = append(secrets, secretsIn(item)...)
		}
	}
	return secrets
}

// hiding applies [Call.Hide] to what some code returns, or panics with.
func (c *Call) hiding(run OpaqueFunc) OpaqueFunc {
	if len(c.Resources) == 0 {
		return run
	}
	// The plan need not keep the rest of the call.
	own := &Call{Resources: c.Resources}
	return func(ctx context.Context, mem memory.Allocator, args []arrow.Array) (arrow.Array, error) {
		defer func() {
			if value := recover(); value != nil {
				panic(own.Hide(fmt.Errorf("%v", value)))
			}
		}()
		result, err := run(ctx, mem, args)
		return result, own.Hide(err)
	}
}
