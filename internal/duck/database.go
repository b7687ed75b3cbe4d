// Package duck owns all access to DuckDB. Each use gets a database of its own, confined to
// the files it names and then locked, so that nothing outlives a request or leaks into another.
package duck

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

// MinMemory is the least that DuckDB needs to spill a window over skewed keys.
const MinMemory = 256 << 20

// spares is how many unused databases wait: starting one takes longer than a small request.
const spares = 2

// Config says what a database may touch.
type Config struct {
	// Files are the only paths that it can open.
	Files []string
	// Attach is a DuckDB file, attached read-only as the default catalogue.
	Attach string
	// Writable attaches that file for writing, and creates it if need be.
	Writable bool
	// Memory is its limit in bytes, at least MinMemory.
	Memory int64
	// Threads is its number of threads; 0 is one for each core.
	Threads int
	// Spill gives it a private temporary folder for what exceeds Memory, and lets it change its threads.
	Spill bool
}

// Pool hands out databases. The zero value is ready, and starts none until one is asked for.
type Pool struct {
	mu      sync.Mutex
	ready   []*Database
	filling bool
	closed  bool
	work    sync.WaitGroup
}

// Database is one in-memory DuckDB instance, with a first connection.
type Database struct {
	*Conn
	handle   duckdb.Database
	pool     *Pool
	attached bool
	spillDir string
	taps     atomic.Int64
}

// OpenAlone is [Pool.Open] for a use too rare to keep spares for. It must attach a file.
func OpenAlone(ctx context.Context, config Config) (*Database, error) {
	return (&Pool{closed: true}).Open(ctx, config)
}

// Open returns a confined database, which the caller closes.
func (p *Pool) Open(ctx context.Context, config Config) (*Database, error) {
	db, err := p.take()
	if err != nil {
		return nil, err
	}
	if err := db.confine(ctx, config); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func (p *Pool) take() (*Database, error) {
	defer p.refill()
	p.mu.Lock()
	if last := len(p.ready) - 1; last >= 0 {
		db := p.ready[last]
		p.ready = p.ready[:last]
		p.mu.Unlock()
		return db, nil
	}
	p.mu.Unlock()
	return p.start()
}

// refill starts spare databases in the background. Starting them before the first use would slow requests that need none.
func (p *Pool) refill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filling || p.closed || len(p.ready) >= spares {
		return
	}
	p.filling = true
	p.work.Go(func() {
		for more := true; more; {
			// An error here comes back when Open has to start its own.
			db, err := p.start()
			p.mu.Lock()
			if err == nil {
				p.ready = append(p.ready, db)
			}
			more = err == nil && !p.closed && len(p.ready) < spares
			p.filling = more
			p.mu.Unlock()
		}
	})
}

// Close frees the spares. Databases that were handed out must be closed first.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.work.Wait()
	for _, db := range p.ready {
		db.destroy()
	}
	p.ready = nil
}

func (p *Pool) start() (*Database, error) {
	var config duckdb.Config
	duckdb.CreateConfig(&config)
	defer duckdb.DestroyConfig(&config)
	for _, setting := range []string{"autoinstall_known_extensions", "autoload_known_extensions", "allow_persistent_secrets"} {
		duckdb.SetConfig(config, setting, "false")
	}
	db := &Database{pool: p}
	var message string
	if duckdb.OpenExt("", &db.handle, config, &message) == duckdb.StateError {
		return nil, errors.New("start DuckDB: " + message)
	}
	var err error
	if db.Conn, err = db.Connect(context.Background()); err == nil {
		err = db.Exec(context.Background(), "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
	}
	if err != nil {
		db.destroy()
		return nil, err
	}
	return db, nil
}

const attachedName = "attached"

func (db *Database) confine(ctx context.Context, config Config) (err error) {
	if config.Spill {
		if db.spillDir, err = os.MkdirTemp("", "fletching-spill-"); err != nil {
			return fmt.Errorf("create a spill folder: %w", err)
		}
	}
	if config.Threads == 0 {
		config.Threads = runtime.GOMAXPROCS(0)
	}
	statements := []string{
		fmt.Sprintf("SET memory_limit = '%dB'", max(config.Memory, MinMemory)),
		fmt.Sprintf("SET threads = %d", config.Threads),
		"SET temp_directory = " + Quote(db.spillDir),
	}
	if db.attached = config.Attach != ""; db.attached {
		statements = append(statements,
			fmt.Sprintf("ATTACH %s AS %s (TYPE duckdb, READ_ONLY %t)", Quote(config.Attach), attachedName, !config.Writable), "USE "+attachedName)
	}
	if config.Spill {
		statements = append(statements, "SET allowed_configs = ['threads']")
	}
	statements = append(statements,
		"SET allowed_paths = "+QuoteList(config.Files),
		"SET enable_external_access = false",
		"SET lock_configuration = true")
	return db.Exec(ctx, strings.Join(statements, "; "))
}

// Connect opens a further connection, which the caller closes before the database.
func (db *Database) Connect(ctx context.Context) (*Conn, error) {
	conn := &Conn{}
	if duckdb.Connect(db.handle, &conn.handle) == duckdb.StateError {
		return nil, errors.New("connect to DuckDB")
	}
	if db.attached {
		if err := conn.Exec(ctx, "USE "+attachedName); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// Close frees the database. One that holds no lock or folder is freed in the background.
func (db *Database) Close() {
	if db.attached || db.spillDir != "" {
		db.destroy()
		return
	}
	db.pool.work.Go(db.destroy)
}

func (db *Database) destroy() {
	if db.Conn != nil {
		db.Conn.Close()
	}
	duckdb.Close(&db.handle)
	if db.spillDir != "" {
		_ = os.RemoveAll(db.spillDir)
	}
}

// Version is the linked DuckDB release.
func Version() string { return duckdb.LibraryVersion() }
