//! Errors in the sections of workloads and tenants.

use serde_json::{Value, json};
use workyard::Settings;

use super::formats::{FORMATS, Format};

/// In every format, reading or checking `file` fails with all of `words`.
#[track_caller]
fn fails(file: Value, words: &[&str]) {
    for format in FORMATS {
        let read = format.read::<Settings>(&format.write(&file).unwrap());
        let checked = read.and_then(|it| it.validate().map_err(|error| error.to_string()));
        let error = checked.unwrap_err();
        for word in words {
            assert!(error.contains(word), "{format:?}: no {word} in {error}");
        }
    }
}

#[test]
fn an_error_in_a_tenant_names_the_workload_the_tenant_the_key_and_the_mend() {
    for (tenant, key, mend) in [
        (json!({"shares": 0}), "shares", "between 1 and 10000"),
        (json!({"shares": 10_001}), "shares", "between 1 and 10000"),
        (json!({"shares": -1}), "shares", "from 1 to 10000"),
        (json!({"shares": [1]}), "shares", "a single value"),
        (
            json!({"max_concurrency": 0}),
            "max_concurrency",
            "at least 1",
        ),
        (json!({"share": 5}), "`share`", "`shares`"),
        (
            json!({"priority": "low"}),
            "`priority`",
            "`max_concurrency`",
        ),
        (json!(400), "400", "keys shares, max_concurrency"),
    ] {
        let section = json!({"tenants": {"ac\nme": tenant}});
        fails(section.clone(), &[r#"tenant "ac\nme""#, key, mend]);
        let words = [r#"workload "db""#, r#"tenant "ac\nme""#, key, mend];
        fails(json!({"workloads": {"db": section}}), &words);
    }
}

#[test]
fn an_error_in_a_workload_names_the_workload_the_key_and_the_mend() {
    for (workload, key, mend) in [
        (json!({"max_wait": 50}), "max_wait", "write a time"),
        (
            json!({"max_concurrency": 0}),
            "max_concurrency",
            "at least 1",
        ),
        (
            json!({"max_threads": 4}),
            "`max_threads`",
            "`max_concurrency`",
        ),
        (json!({"workloads": {}}), "`workloads`", "`tenants`"),
        (json!({"tenants": ["acme"]}), "tenants", "[tenants.NAME]"),
        (
            json!({"reserved_threads": 4}),
            "reserved_threads",
            "lower it to 3",
        ),
    ] {
        let file = json!({"max_threads": 4, "workloads": {"db": workload}});
        fails(file, &[r#"workload "db""#, key, mend]);
    }
}

#[test]
fn an_error_at_the_top_names_the_key_and_the_mend() {
    fails(json!({"workload": {}}), &["`workload`", "`workloads`"]);
    fails(json!({"max_concurrency": 2}), &["max_concurrency", "named"]);
    fails(
        json!({"workloads": [{"name": "db"}]}),
        &["[workloads.NAME]"],
    );
    fails(json!({"workloads": {"": {}}}), &["name is empty"]);
    let most = json!({"reserved_threads": usize::MAX.to_string()});
    fails(
        json!({"workloads": {"a": most, "b": most}}),
        &["reserved_threads"],
    );
}

#[test]
fn a_repeated_section_is_an_error() {
    let text = r#"{"workloads": {"db": {"tenants": {"acme": {}, "acme": {}}}}}"#;
    for format in [Format::Json, Format::Yaml] {
        let error = format.read::<Settings>(text).unwrap_err();
        let expected = r#"duplicate section: keep one (for tenant "acme") (in workload "db")"#;
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_error_in_a_section_keeps_its_line() {
    let text = "[workloads.db.tenants.acme]\nshares = 1\nmax_concurrency = 'few'";
    let error = toml::from_str::<Settings>(text).unwrap_err();
    assert!(error.to_string().contains("line 3"), "{error}");
}

#[test]
fn yaml_may_leave_a_section_empty_and_a_name_unquoted() {
    let text = "workloads:\n  db:\ntenants:\n  007: {shares: 5}\n  no: {shares: 6}\n";
    let settings: Settings = Format::Yaml.read(text).unwrap();
    assert!(settings.workloads.keys().eq(["db"]));
    assert!(settings.tenants.keys().eq(["007", "no"]));
}
