package sparkconnect

import (
	"context"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"fletching/feature"
)

const maxCause = 600

// Failure is an operation's error on the server. It unwraps to a [feature.Error].
type Failure struct {
	// Class is Spark's name for the kind of error, such as PATH_NOT_FOUND, or is empty.
	Class string
	// Cause is the message without the query, the plan and the stack.
	Cause string
	fault *feature.Error
}

func (f *Failure) Error() string { return f.fault.Error() }

func (f *Failure) Unwrap() error { return f.fault }

var (
	errorClass = regexp.MustCompile(`\[([A-Z][A-Z_]+(?:\.[A-Z_]+)?)\] `)
	afterCause = regexp.MustCompile(`(?s)\s*(SQLSTATE: |\n\tat |\n== |\nDriver stacktrace|\nJVM stacktrace).*`)
)

// codeOfClass has the errors that are not the cluster's own fault, by the start of their class.
var codeOfClass = map[string]feature.Code{
	"PATH_NOT_FOUND": feature.NotFound, "TABLE_OR_VIEW_NOT_FOUND": feature.NotFound, "SCHEMA_NOT_FOUND": feature.NotFound,
	"UNABLE_TO_INFER_SCHEMA": feature.BadData, "CANNOT_MERGE_SCHEMAS": feature.BadData, "MALFORMED_": feature.BadData,
	"CANNOT_READ_FILE_FOOTER": feature.BadData, "FAILED_READ_FILE": feature.BadData, "PARQUET_TYPE_": feature.BadData,
	"USER_RAISED_EXCEPTION": feature.BadData, "DATA_SOURCE_NOT_FOUND": feature.Invalid, "PARSE_SYNTAX_ERROR": feature.Invalid,
	"UNRESOLVED_": feature.Invalid, "PATH_ALREADY_EXISTS": feature.Invalid, "TABLE_OR_VIEW_ALREADY_EXISTS": feature.Invalid,
	"UNSUPPORTED_": feature.Invalid, "INCOMPATIBLE_DATA_FOR_TABLE": feature.Invalid, "DATATYPE_MISMATCH": feature.Invalid,
}

func hasClass(err error, class string) bool {
	return err != nil && strings.Contains(err.Error(), class)
}

// explain gives a call's error its code and cause, without the token or the headers.
func (c *Client) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	reply := status.Convert(err)
	cause := feature.Scrub(reply.Message(), c.address.secrets())
	if token := c.address.token; token != "" {
		// Unlike a header's value, a token is a secret however short it is.
		cause = strings.ReplaceAll(cause, token, "***")
	}
	cause = strings.Join(strings.Fields(afterCause.ReplaceAllString(cause, "")), " ")
	switch reply.Code() {
	case codes.Unavailable, codes.DeadlineExceeded:
		return feature.Errorf(feature.Unavailable, "cannot reach Spark at %s: %s", c.address, shortened(cause))
	case codes.Unauthenticated, codes.PermissionDenied:
		return feature.Errorf(feature.Denied, "Spark at %s refused the request (%s); check engines.spark.token", c.address, shortened(cause))
	default:
	}
	failure := &Failure{Cause: cause, fault: feature.Errorf(feature.Unavailable, "Spark at %s failed: %s", c.address, shortened(cause))}
	if found := errorClass.FindStringSubmatch(cause); found != nil {
		failure.Class = found[1]
	}
	for start, code := range codeOfClass {
		if strings.HasPrefix(failure.Class, start) {
			failure.fault.Code = code
		}
	}
	return failure
}

// shortened ends between words, since the start of a secret would no longer be known as one.
func shortened(cause string) string {
	if len(cause) <= maxCause {
		return cause
	}
	return cause[:strings.LastIndexByte(cause[:maxCause], ' ')+1] + "…"
}
