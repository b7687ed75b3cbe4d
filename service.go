// Package fletching computes features by name from files and databases, and returns Arrow.
// It is the service behind the Flight server and the command line, and can be embedded.
package fletching

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/hashicorp/go-hclog"

	"fletching/compute"
	"fletching/compute/duckdb"
	"fletching/compute/kernels"
	"fletching/compute/spark"
	"fletching/config"
	"fletching/connectors"
	"fletching/connectors/catalog"
	"fletching/feature"
	"fletching/internal/buffers"
	"fletching/internal/duck"
	"fletching/internal/parallel"
	"fletching/internal/sqlexpr"
	"fletching/linkage"
	"fletching/planner"
	"fletching/progress"
	"fletching/resolver"
	"fletching/store"
	"fletching/workers"
)

// Version is this release of Fletching.
const Version = "0.1.0"

// fallbackMemory is the budget where the machine's memory cannot be read.
const fallbackMemory = 4 << 30

// Options configure a [Service]. The zero value has no data.
type Options struct {
	Config config.Config
	// Groups, Formats and Extenders are added to the built-in ones.
	Groups  []*feature.Group
	Formats []connectors.Format
	// Backends reach databases and table formats. Package connectors/builtin has those of the
	// command line. The service closes them.
	Backends connectors.Backends
	// Remotes reach files by URL. That package has those too.
	Remotes   []connectors.Remote
	Extenders []compute.Extender
	// Methods are further types of step for entity resolution.
	Methods []*linkage.Method
	// Validators judge the results, or the inputs, of features.
	Validators []feature.Validator
	// Resources are connections and credentials that options can name, beside those of Config.
	Resources map[string]any
	// Logger defaults to none, and Allocator to one that reuses released buffers.
	Logger    hclog.Logger
	Allocator memory.Allocator
	// Refresh is how often live calls look for changes in sources that do not say. It defaults to 250 ms.
	Refresh time.Duration
}

// Service answers requests, any number at once. [Service.As] copies it, so it holds no state but by pointer.
type Service struct {
	*common
	config  config.Config
	caller  Caller
	engines []compute.Engine
	cluster *spark.Engine
	definer limitedDefiner
	runner  *compute.Runner

	destinations destinations
	filler       *filler
	followers    *followers
	closing      *sync.Once
}

// common is what lasts when the configuration is reloaded.
type common struct {
	duck      *duck.Pool
	parser    *sqlexpr.Parser
	backends  connectors.Backends
	bundled   *workers.Bundled
	budget    *compute.Budget
	allocator memory.Allocator
	logger    hclog.Logger

	store   *store.Store
	uploads *uploads
	runs    progress.Log
	calls   progress.Calls
	refresh time.Duration
	// services counts those that are open.
	services atomic.Int32
}

// New returns a service, which the caller closes.
func New(options Options) (*Service, error) {
	for _, format := range options.Formats {
		if err := format.Check(); err != nil {
			return nil, err
		}
	}
	c := &common{
		duck: &duck.Pool{}, backends: options.Backends, bundled: workers.NewBundled(os.Stderr),
		budget:    compute.NewBudget(cmp.Or(int64(options.Config.Memory), defaultMemory())),
		allocator: cmp.Or[memory.Allocator](options.Allocator, &buffers.Pool{}),
		logger:    cmp.Or(options.Logger, hclog.NewNullLogger()), refresh: cmp.Or(options.Refresh, defaultRefresh),
	}
	c.parser, c.uploads = sqlexpr.NewParser(c.duck), newUploads(options, c.budget)
	c.store = store.Open(store.Options{Path: options.Config.Store.Path, Limit: int64(options.Config.Store.Limit), Logger: c.logger})
	// The file may be replaced later, while this program goes on.
	program()
	return c.serve(options)
}

// serve makes the service of one configuration.
func (c *common) serve(options Options) (_ *Service, err error) {
	s := &Service{
		common: c, config: options.Config, caller: Caller{Admin: true},
		filler: newFiller(), followers: &followers{byKey: map[string]*follower{}}, closing: &sync.Once{},
	}
	s.engines = []compute.Engine{kernels.Engine{}, duckdb.New(s.duck)}
	if err := s.addCluster(&options); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.cluster.Close()
		}
	}()
	s.runner = c.newRunner(s.engines)
	if err := resolver.CheckStepNames(s.config.Views, s.config.Steps); err != nil {
		return nil, err
	}
	if s.destinations, err = newDestinations(options); err != nil {
		return nil, err
	}
	data := catalog.Options{
		Data: s.config.Data, Sources: s.config.Sources, Connections: s.config.Connections,
		Duck: s.duck, Formats: slices.Concat(options.Formats, catalog.Builtin(), []connectors.Format{s.bundled.ORC()}), Backends: options.Backends,
		Remotes: options.Remotes, Open: s.config.Open,
	}
	resources := maps.Collect(maps.All(s.config.Resources))
	maps.Copy(resources, options.Resources)
	s.definer.definer, err = newDefiner(options, s.runner, data, resolver.Catalog{
		Features: s.config.Features, Views: resolver.WithSteps(s.config.Views, s.config.Steps), ColumnToFile: s.config.ColumnToFile,
		Engines: s.engineNames(), Parser: s.parser, Compute: s.compute, Load: s.loadArtifact, Python: s.bundled.Call, Resources: resources,
	})
	if err != nil {
		return nil, err
	}
	s.definer.addLabels = s.addLabels
	c.services.Add(1)
	return s, nil
}

func (c *common) newRunner(engines []compute.Engine) *compute.Runner {
	runner := &compute.Runner{Engines: map[string]compute.Engine{}, Budget: c.budget, Allocator: c.allocator, Logger: c.logger, SpillMemory: duck.MinMemory}
	for _, engine := range engines {
		runner.Engines[engine.Info().Name] = engine
	}
	return runner
}

// defaultMemory is half of what the container, or else the machine, has.
func defaultMemory() int64 {
	limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err != nil {
		return fallbackMemory
	}
	return int64(limit / 2)
}

// Close frees what the service holds. No request may be running, and no exchange open. Closing it again does nothing.
func (s *Service) Close() {
	s.closing.Do(func() {
		s.filler.close()
		s.budget.Shelf().Clear()
		s.definer.Close()
		s.cluster.Close()
		if s.services.Add(-1) == 0 {
			s.close()
		}
	})
}

func (c *common) close() {
	c.store.Close()
	c.uploads.close()
	c.bundled.Close()
	c.backends.Close()
	c.parser.Close()
	c.duck.Close()
}

// Warm looks at remote sources in the background, so that the first request need not.
func (s *Service) Warm() { s.definer.current.Load().catalog.Warm() }

// Memory returns the budget that all requests share, in bytes.
func (s *Service) Memory() int64 { return s.budget.Total() }

// MemoryInUse returns how much of the budget is reserved, and how much of that by uploads.
func (s *Service) MemoryInUse() (reserved, uploads int64) { return s.budget.Used(), s.uploads.size() }

// Prepare binds a request to the data as it is now.
func (s *Service) Prepare(ctx context.Context, request feature.Request) (*Prepared, error) {
	prepared, _, err := s.prepare(ctx, request, nil)
	return prepared, err
}

// prepare takes the batch of a live call that fits, or else nil.
func (s *Service) prepare(ctx context.Context, request feature.Request, batch feature.Table) (prepared *Prepared, report resolver.Report, err error) {
	report = resolver.ReportOf(nil)
	err = parallel.Safely(func() error {
		uploads, err := s.uploads.find(request, s.caller)
		if err != nil {
			return err
		}
		defer s.uploads.use(uploads)()
		// After a wait for its turn, a request sees the data as it is then.
		if _, err := begin(ctx, request); err != nil {
			return err
		}
		snapshot, err := s.snapshot(ctx, uploads)
		if err != nil {
			return err
		}
		if batch != nil {
			snapshot.Batch = batchSource(batch)
		}
		var resolution *resolver.Resolution
		var bound *binding
		if resolution, report, bound, err = s.resolve(ctx, snapshot, request); err == nil {
			prepared, err = newPrepared(s, resolution, report, uploads, bound)
		}
		if _, inline := request.With[request.View]; err == nil && !inline {
			prepared.name = request.View
		}
		return err
	})
	return prepared, report.With(err), err
}

// snapshot is the data that a request with some uploads sees.
func (s *Service) snapshot(ctx context.Context, uploads attached) (feature.Snapshot, error) {
	snapshot, err := s.definer.Snapshot(ctx, uploads)
	s.addLabels(&snapshot)
	uploads.addTo(&snapshot)
	return snapshot, err
}

// Run returns all the features of a request as one table, which the caller releases.
func (s *Service) Run(ctx context.Context, request feature.Request) (arrow.Table, error) {
	prepared, err := s.Prepare(ctx, request)
	if err != nil {
		return nil, err
	}
	return prepared.Run(ctx)
}

// Stream yields a request's result group by group. Each is computed when it is read.
func (s *Service) Stream(ctx context.Context, request feature.Request) iter.Seq2[*Output, error] {
	return func(yield func(*Output, error) bool) {
		prepared, err := s.Prepare(ctx, request)
		var outputs []*Output
		if err == nil {
			outputs, err = prepared.Groups()
		}
		if err != nil {
			yield(nil, err)
		}
		for _, output := range outputs {
			if !yield(output, nil) {
				return
			}
		}
	}
}

// Diagnose reports how a request resolves and plans. A failure is part of the report.
func (s *Service) Diagnose(ctx context.Context, request feature.Request) resolver.Report {
	_, report, _ := s.prepare(ctx, request, nil)
	return report
}

// Resolve says what the first feature of a request resolves to.
func (s *Service) Resolve(ctx context.Context, request feature.Request) resolver.Answer {
	name := ""
	if len(request.Features) > 0 {
		name, request.Features = request.Features[0].Name, request.Features[:1]
	}
	return s.Diagnose(ctx, request).Answer(name)
}

func (s *Service) plan(columns []*feature.Column, engines []string, reuse planner.Reuse) (*planner.Plan, error) {
	limits := planner.Limits{Engines: engines, Memory: s.runner.Budget.StepLimit(), SpillMemory: s.runner.SpillMemory, Reuse: reuse}
	if s.cluster != nil {
		limits.Cluster = s.cluster
	}
	return planner.New(columns, limits)
}
