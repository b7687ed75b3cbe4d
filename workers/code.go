package workers

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"fletching/feature"
)

// code is one revision of a worker: what it defines, and where to call that.
type code struct {
	manifest
	// label names the worker in messages.
	label string
	// Extenders have an endpoint apart: they keep state between calls, and must not queue behind the work that they wrap.
	calls, extending endpoint

	// fault is why the worker cannot be used. The definitions are then the last that could, if any.
	fault *feature.Error
	// retry is the time from which it is worth asking a worker with a fault again, unprompted.
	retry time.Time
	// version is that of the Files when they were loaded.
	version string
	// outdated is set once a new process has found another revision in the same files, as after an upgrade.
	outdated *atomic.Bool
}

// failing returns the code that stands for a worker while it is broken.
func (c *code) failing(cause error) *code {
	broken := *c
	broken.fault = feature.Errorf(feature.WorkerFailed, "the worker %s cannot be loaded: %v", c.label, cause)
	if known, ok := errors.AsType[*feature.Error](cause); ok {
		broken.fault.Facts = known.Facts
	}
	return &broken
}

func (c *code) isRemote() bool {
	_, local := c.calls.(*pool)
	return !local
}

// params are those of a method of one definition.
type params map[string]any

// call runs a method of one of the definitions. The caller releases the reply.
func (c *code) call(ctx context.Context, mem memory.Allocator, method string, p params, table ...arrow.RecordBatch) (*reply, error) {
	return c.callOn(ctx, c.calls, mem, message{Method: method, Params: p, table: table})
}

func (c *code) callOn(ctx context.Context, on endpoint, mem memory.Allocator, m message) (*reply, error) {
	if c.fault != nil {
		return nil, c.fault
	}
	m.Revision = c.Revision
	return on.call(ctx, mem, m)
}

// ask is call for a method that returns no table. It decodes the result into target, unless that is nil.
func (c *code) ask(ctx context.Context, method string, p params, target any, table ...arrow.RecordBatch) error {
	answer, err := c.call(ctx, memory.DefaultAllocator, method, p, table...)
	if err != nil || target == nil {
		return err
	}
	return json.Unmarshal(answer.Result, target)
}

// versioned is the version of a definition whose results are stored under it, or empty if it has none.
// While its file is broken it has none, so that no stored result passes for that of the file as it is.
func (c *code) versioned(e entry) string {
	if e.Version == "" || c.fault != nil {
		return ""
	}
	return e.Version + "+" + c.Revision
}

var describing = message{Method: "describe"}

func readManifest(answer *reply, err error) (m manifest, _ error) {
	if err == nil {
		answer, err = answer.orRefusal()
	}
	if err != nil {
		return m, err
	}
	return m, json.Unmarshal(answer.Result, &m)
}

// refused reports whether an error is a worker's refusal of some kind.
func refused(err error, kind string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.Kind == kind
}

// about says whose failure an error is, and keeps its code and facts.
func about(subject string, err error) error {
	fault, ok := errors.AsType[*feature.Error](err)
	if !ok {
		return err
	}
	told := *fault
	told.Message = subject + " failed: " + fault.Message
	return &told
}
