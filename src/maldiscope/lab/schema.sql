-- Format 1. Times are ISO 8601 text: the lab's local time for measurements, UTC for what the program does.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE imports (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('spectra', 'results', 'amendment')),
    source TEXT NOT NULL,
    site TEXT,
    digest TEXT,
    meaning_of_i TEXT CHECK (meaning_of_i IN ('R', 'S')),
    numbers TEXT CHECK (numbers IN ('mic', 'disk')),
    finished INTEGER NOT NULL DEFAULT 0
);

-- The steps that spectra have had before they came: none for raw ones.
CREATE TABLE processing (id INTEGER PRIMARY KEY, steps TEXT NOT NULL UNIQUE);

-- Either calibration constants, or the packed m/z values.
CREATE TABLE axes (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, calibration TEXT, mz BLOB);

CREATE TABLE spectra (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,
    import_id INTEGER NOT NULL REFERENCES imports,
    processing_id INTEGER NOT NULL REFERENCES processing,
    axis_id INTEGER NOT NULL REFERENCES axes,
    path TEXT NOT NULL,
    sample TEXT NOT NULL,
    alias TEXT,
    site TEXT,
    species TEXT,
    run TEXT,
    spot TEXT,
    acquired_at TEXT,
    instrument TEXT,
    target TEXT,
    software TEXT,
    shots INTEGER,
    laser_attenuation REAL,
    detector_kv REAL,
    calibrated_at TEXT,
    calibration_ppm REAL,
    simulated INTEGER NOT NULL,
    peaks INTEGER,
    signal_to_noise REAL,
    total_intensity REAL,
    mz_from REAL,
    mz_to REAL,
    saturated_points INTEGER,
    calibration_age_days REAL,
    failure TEXT,
    excluded TEXT
);
CREATE INDEX spectra_by_sample ON spectra (sample);
CREATE INDEX spectra_by_time ON spectra (acquired_at);
CREATE INDEX spectra_with_site ON spectra (site) WHERE site IS NOT NULL;
CREATE INDEX spectra_by_import ON spectra (import_id);

CREATE TABLE intensities (
    spectrum_id INTEGER PRIMARY KEY REFERENCES spectra ON DELETE CASCADE,
    data BLOB NOT NULL
);

-- A cache of float32 features, which can be dropped.
CREATE TABLE features (
    spectrum_id INTEGER NOT NULL REFERENCES spectra ON DELETE CASCADE,
    recipe TEXT NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (spectrum_id, recipe)
);

CREATE TABLE rejections (
    path TEXT PRIMARY KEY,
    import_id INTEGER NOT NULL REFERENCES imports,
    kind TEXT NOT NULL,
    sample TEXT NOT NULL,
    run TEXT NOT NULL,
    spot TEXT NOT NULL,
    reason TEXT NOT NULL
);

-- What tables say was sampled. Patient and case are keyed hashes; kept is a JSON object of kept columns.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    import_id INTEGER NOT NULL REFERENCES imports,
    site TEXT,
    sample TEXT NOT NULL,
    species TEXT,
    number TEXT NOT NULL,
    day TEXT,
    patient TEXT,
    case_id TEXT,
    kept TEXT NOT NULL
);
CREATE INDEX entries_by_sample ON entries (sample);
CREATE INDEX entries_with_site ON entries (site) WHERE site IS NOT NULL;
CREATE INDEX entries_by_import ON entries (import_id);

-- Every result that has arrived, replaced ones included. Its import says when it arrived.
CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    entry_id INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    import_id INTEGER NOT NULL REFERENCES imports,
    drug TEXT NOT NULL,
    value TEXT NOT NULL,
    method TEXT,
    tested_at TEXT
);
CREATE INDEX results_by_entry ON results (entry_id);
CREATE INDEX results_by_import ON results (import_id);

-- Keyed hashes of erased patients and spectra, so that the next export does not bring them back.
CREATE TABLE erased (mark TEXT PRIMARY KEY) WITHOUT ROWID;

-- A model's file is in the folder models/. The species classifier has neither species nor drug.
-- promotion is the order in which models became active, and suspended says why one's calls are withheld.
CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    species TEXT,
    drug TEXT,
    file TEXT NOT NULL,
    active INTEGER NOT NULL,
    promotion INTEGER,
    suspended TEXT
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    action TEXT NOT NULL,
    sample TEXT,
    detail TEXT NOT NULL
);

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

-- Runs whose files are behind their calls; each change raises the version. `is_new` is 0 while calls were only erased.
CREATE TABLE unreported (run TEXT PRIMARY KEY, version INTEGER NOT NULL, is_new INTEGER NOT NULL);
CREATE TRIGGER call_made AFTER INSERT ON calls BEGIN
    INSERT INTO unreported VALUES (new.run, 1, 1) ON CONFLICT DO UPDATE SET version = version + 1, is_new = 1; END;
CREATE TRIGGER call_erased AFTER DELETE ON calls BEGIN
    INSERT INTO unreported VALUES (old.run, 1, 0) ON CONFLICT DO UPDATE SET version = version + 1; END;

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
    samples TEXT NOT NULL,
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
-- Until good_until a status may lag behind what watch adds, but never behind a user's own change.
CREATE TRIGGER changed_by_hand AFTER INSERT ON audit WHEN new.action NOT IN ('ingest', 'correct', 'alarm') BEGIN
    UPDATE snapshots SET good_until = 0; END;
