//! Defaults, spellings and errors.

use std::fmt::Debug;
use std::time::Duration;

use figment::Figment;
use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer};
use workyard::{Config, Growth, Priority, RejectionPolicy, ThreadPoolExecutor, WorkloadConfig};

use super::formats::{FORMATS, Format};

/// Each of `values` under `key` gives `expected`, in every format.
#[track_caller]
fn reads<T: DeserializeOwned, V: Debug + PartialEq>(
    key: &str,
    values: &[&str],
    field: fn(T) -> V,
    expected: V,
) {
    for (format, value) in FORMATS
        .iter()
        .flat_map(|f| values.iter().map(move |v| (f, v)))
    {
        let read = format.read_entry(key, value).map(field);
        assert_eq!(read.as_ref(), Ok(&expected), "{format:?} {value}");
    }
}

#[test]
fn an_empty_file_is_the_defaults() {
    for (format, text) in [
        (Format::Toml, ""),
        (Format::Json, "{}"),
        (Format::Yaml, "# none\n"),
    ] {
        assert_eq!(format.read(text), Ok(Config::default()));
        assert_eq!(format.read(text), Ok(WorkloadConfig::default()));
    }
}

#[test]
fn one_size_alone_gives_what_the_builder_gives() {
    let builder = ThreadPoolExecutor::builder;
    for size in [1, 500] {
        let text = size.to_string();
        let built = builder().max_threads(size).build().unwrap().config();
        reads("max_threads", &[&text], |c: Config| c, built);
        let built = builder().core_threads(size).build().unwrap().config();
        reads("core_threads", &[&text], |c: Config| c, built);
    }
}

#[test]
fn names_read_in_any_usual_spelling() {
    let policy = |c: Config| c.rejection_policy;
    let caller_runs = [
        r#""caller-runs""#,
        r#""caller_runs""#,
        r#""CallerRuns""#,
        r#"" CALLER RUNS ""#,
    ];
    reads(
        "rejection_policy",
        &caller_runs,
        policy,
        RejectionPolicy::CallerRuns,
    );
    let block = [
        r#""block 250ms""#,
        r#""Block(250ms)""#,
        r#""BLOCK 250 ms""#,
        r#""block 0.25s""#,
    ];
    reads(
        "rejection_policy",
        &block,
        policy,
        RejectionPolicy::Block(Duration::from_millis(250)),
    );
    let growth = [r#""threads_first""#, r#""ThreadsFirst""#];
    reads(
        "growth",
        &growth,
        |c: Config| c.growth,
        Growth::ThreadsFirst,
    );
    reads(
        "priority",
        &[r#""HIGH""#],
        |c: WorkloadConfig| c.priority,
        Priority::High,
    );
}

#[test]
fn times_read_as_people_write_them() {
    let keep_alive = |c: Config| c.keep_alive;
    let ninety = [
        r#""90s""#,
        r#""1m30s""#,
        r#""1 min 30 sec""#,
        r#""90 seconds""#,
        r#""1.5m""#,
    ];
    reads("keep_alive", &ninety, keep_alive, Duration::from_secs(90));
    reads("keep_alive", &["0", r#""0s""#], keep_alive, Duration::ZERO);
    reads("keep_alive", &[r#""Never""#], keep_alive, Duration::MAX);
}

#[test]
fn numbers_and_switches_may_be_quoted() {
    let capacity = |c: Config| c.queue_capacity;
    reads(
        "queue_capacity",
        &["1000", r#""1000""#, r#"" 1_000 ""#],
        capacity,
        1000,
    );
    reads(
        "queue_capacity",
        &[r#""Unbounded""#, r#""unlimited""#],
        capacity,
        usize::MAX,
    );
    let core_timeout = |c: Config| c.core_timeout;
    reads(
        "core_timeout",
        &["true", r#""True""#, r#""yes""#, r#""on""#, "1"],
        core_timeout,
        true,
    );
    reads(
        "core_timeout",
        &["false", r#""no""#, r#""OFF""#, "0"],
        core_timeout,
        false,
    );
}

#[test]
fn null_is_no_limit_but_is_not_a_capacity() {
    for format in [Format::Json, Format::Yaml] {
        let config: WorkloadConfig = format.read_entry("max_concurrency", "null").unwrap();
        assert_eq!(config.max_concurrency, None);
        let error = format
            .read_entry::<Config>("queue_capacity", "null")
            .unwrap_err();
        assert!(error.contains("unbounded"), "{error}");
    }
}

#[test]
fn figments_none_reads_as_null_does() {
    let limit = |value: Option<usize>| {
        let config: WorkloadConfig = Figment::from(("max_concurrency", value)).extract().unwrap();
        config.max_concurrency
    };
    assert_eq!([limit(None), limit(Some(4))], [None, Some(4)]);
    let error = Figment::from(("queue_capacity", None::<usize>))
        .extract::<Config>()
        .unwrap_err();
    assert!(error.to_string().contains("unbounded"), "{error}");
}

#[test]
fn a_value_that_its_format_wraps_in_some_is_read() {
    struct Wrapped(u64);

    impl<'de> Deserializer<'de> for Wrapped {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
            visitor.visit_some(self.0.into_deserializer())
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
        }
    }

    impl IntoDeserializer<'_> for Wrapped {
        type Deserializer = Self;

        fn into_deserializer(self) -> Self {
            self
        }
    }

    let table = MapDeserializer::new([("max_concurrency", Wrapped(4))].into_iter());
    let config = WorkloadConfig::deserialize(table).unwrap();
    assert_eq!(config.max_concurrency, Some(4));
}

#[test]
fn a_bad_value_is_named_with_its_key() {
    let pool = [
        ("core_threads", "-1"),
        ("max_threads", "1.5"),
        ("max_threads", r#""unbounded""#),
        ("keep_alive", "60"),
        ("keep_alive", r#""-5s""#),
        ("keep_alive", r#""1 30s""#),
        ("keep_alive", r#""18446744073709551615s 1000ms""#),
        ("keep_alive", r#""999999999999999999999 years""#),
        ("core_timeout", "-1"),
        ("queue_capacity", r#""1,000""#),
        ("queue_capacity", "1.0"),
        ("queue_capacity", r#""none""#),
        ("queue_capacity", r#""99999999999999999999999""#),
        ("growth", "true"),
        ("rejection_policy", r#""block soon""#),
        ("rejection_policy", r#""custom""#),
    ];
    let workload = [("max_concurrency", "-4"), ("priority", r#""urgent""#)];
    for format in FORMATS {
        let pool = pool.map(|(k, v)| (k, v, format.read_entry::<Config>(k, v).unwrap_err()));
        let workload =
            workload.map(|(k, v)| (k, v, format.read_entry::<WorkloadConfig>(k, v).unwrap_err()));
        for (key, value, error) in pool.into_iter().chain(workload) {
            let start = format!("{key} is {:?}", value.trim_matches('"'));
            assert!(error.contains(&start), "{format:?}: {error}");
        }
    }
}

#[test]
fn a_list_in_place_of_a_value_is_named_by_its_key() {
    for format in FORMATS {
        let error = format
            .read_entry::<Config>("max_threads", "[4]")
            .unwrap_err();
        assert!(error.contains("a single value for max_threads"), "{error}");
    }
}

#[test]
fn an_unknown_key_is_named_beside_the_known_ones() {
    for format in FORMATS {
        let error = format.read_entry::<Config>("max_thread", "4").unwrap_err();
        assert!(
            error.contains("`max_thread`") && error.contains("`max_threads`"),
            "{error}"
        );
        let error = format
            .read_entry::<WorkloadConfig>("growth", "4")
            .unwrap_err();
        assert!(error.contains("unknown field `growth`"), "{error}");
    }
}

#[test]
fn a_repeated_key_is_an_error() {
    let text = r#"{"max_threads": 1, "max_threads": 2}"#;
    for format in [Format::Json, Format::Yaml] {
        let error = format.read::<Config>(text).unwrap_err();
        assert!(error.contains("duplicate field `max_threads`"), "{error}");
    }
}

#[test]
fn an_error_keeps_its_line() {
    for line in ["keep_alive = 5", "keepalive = '5s'"] {
        let error = toml::from_str::<Config>(&format!("\n\n{line}\ncore_threads = 1")).unwrap_err();
        assert!(error.to_string().contains("line 3"), "{error}");
    }
}

#[test]
fn sizes_that_clash_are_refused_by_the_pool() {
    let config = toml::from_str("core_threads = 8\nmax_threads = 2").unwrap();
    let error = ThreadPoolExecutor::builder()
        .config(config)
        .build()
        .unwrap_err();
    assert_eq!(error.field(), "core_threads");
}

#[test]
fn settings_can_be_flattened_among_an_applications_own() {
    #[derive(Deserialize)]
    struct App {
        port: u16,
        fallback: RejectionPolicy,
        #[serde(flatten)]
        pool: Config,
    }
    let app: App = toml::from_str("max_threads = 1\nport = 80\nfallback = 'Discard'").unwrap();
    assert_eq!((app.port, app.fallback), (80, RejectionPolicy::Discard));
    assert_eq!((app.pool.core_threads, app.pool.max_threads), (1, 1));
}
