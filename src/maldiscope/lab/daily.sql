-- Format 2: what the daily loop records.

CREATE INDEX spectra_by_import ON spectra (import_id);
CREATE INDEX entries_by_import ON entries (import_id);
CREATE INDEX results_by_import ON results (import_id);

-- The order in which models became active, for rolling back; and why a model's calls are withheld.
ALTER TABLE models ADD COLUMN promotion INTEGER;
ALTER TABLE models ADD COLUMN suspended TEXT;
UPDATE models SET promotion = id;

-- Each call as it was reported. The key names the spot, so that none is reported twice.
CREATE TABLE calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    spectrum_id INTEGER REFERENCES spectra ON DELETE CASCADE,
    at TEXT NOT NULL,
    acquired_at TEXT,
    day TEXT NOT NULL,
    run TEXT NOT NULL,
    log_odds REAL,
    sample TEXT NOT NULL,
    spot TEXT NOT NULL,
    path TEXT NOT NULL,
    species TEXT NOT NULL,
    drug TEXT NOT NULL,
    probability REAL,
    call TEXT NOT NULL,
    predictive_value REAL,
    reason TEXT NOT NULL,
    model TEXT NOT NULL,
    note TEXT NOT NULL,
    UNIQUE (key, drug)
);
CREATE INDEX calls_by_day ON calls (day);
CREATE INDEX calls_by_run ON calls (run);
CREATE INDEX calls_by_sample ON calls (sample);
CREATE INDEX calls_by_spectrum ON calls (spectrum_id);

-- Runs with calls that are not yet in their files; a new call raises the version.
CREATE TABLE unreported (run TEXT PRIMARY KEY, version INTEGER NOT NULL);

-- The folders and files under a watched folder, as they last looked. Times are seconds since 1970.
CREATE TABLE watched (
    id INTEGER PRIMARY KEY,
    root TEXT NOT NULL,
    path TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('folder', 'spot', 'file')),
    depth INTEGER NOT NULL,
    look TEXT NOT NULL,
    changed REAL NOT NULL,
    pending INTEGER NOT NULL,
    UNIQUE (root, path)
);
CREATE INDEX watched_pending ON watched (root) WHERE pending;
CREATE INDEX watched_recent ON watched (root, changed);
CREATE INDEX watched_shallow ON watched (root, depth, changed DESC);

CREATE TABLE alarms (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    date TEXT NOT NULL,
    cause TEXT NOT NULL,
    species TEXT,
    instrument TEXT,
    mz TEXT NOT NULL,
    findings TEXT NOT NULL,
    acknowledged TEXT
);

-- Results of slow readings as JSON, each with the state of the lab that it describes. It can be emptied.
CREATE TABLE snapshots (
    name TEXT PRIMARY KEY,
    revision TEXT NOT NULL,
    at TEXT NOT NULL,
    good_until REAL NOT NULL DEFAULT 0,
    value TEXT NOT NULL
);
