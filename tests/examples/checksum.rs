//! The `checksum` example, run as a program.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

use crate::example::{self, Scratch};

// The test vectors of FIPS 180-2, and the digest of nothing.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const MILLION_A: &str = "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
const EMPTY: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example::build("checksum"));

fn run(dir: &Scratch, args: &[&str]) -> Output {
    let mut command = Command::new(&*PROGRAM);
    let _watchdog = crate::common::watchdog();
    command.current_dir(&dir.0).args(args).output().unwrap()
}

/// The exit status, standard output and standard error.
fn checksum(dir: &Scratch, args: &[&str]) -> (i32, String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = run(dir, args);
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (status.code().unwrap(), text(stdout), text(stderr))
}

#[test]
fn src_is_hashed_by_default_in_the_byte_order_of_its_paths() {
    let dir = Scratch::new();
    dir.write("src/a/big", "a".repeat(1_000_000));
    dir.write("src/a.rs", "abc");
    dir.write("src/B", "");
    dir.write("src/.hidden", "");
    let (status, sums, log) = checksum(&dir, &[]);
    assert_eq!(
        sums,
        format!("{EMPTY}  src/.hidden\n{EMPTY}  src/B\n{ABC}  src/a.rs\n{MILLION_A}  src/a/big\n")
    );
    assert!(
        log.contains("completed: 4,") && !log.contains('\r'),
        "{log}"
    );
    assert_eq!(status, 0);
}

#[test]
fn more_files_than_the_queue_holds_all_come_out_in_order() {
    let dir = Scratch::new();
    let names: Vec<_> = (0..1000).map(|n| format!("src/{n:04}")).collect();
    names.iter().for_each(|name| drop(dir.write(name, "abc")));
    let (_, sums, _) = checksum(&dir, &[]);
    assert!(
        sums.lines()
            .eq(names.iter().map(|name| format!("{ABC}  {name}")))
    );
}

#[test]
fn odd_names_are_escaped_as_sha256sum_does() {
    let dir = Scratch::new();
    for name in [
        " *two  spaces ",
        "-",
        "back\\slash",
        "new\nline",
        "return\r",
        "tab\t",
        "日本",
    ] {
        dir.write(name, "abc");
    }
    let expected = [
        format!("{ABC}  ./ *two  spaces "),
        format!("{ABC}  ./-"),
        format!(r"\{ABC}  ./back\\slash"),
        format!(r"\{ABC}  ./new\nline"),
        format!(r"\{ABC}  ./return\r"),
        format!("{ABC}  ./tab\t"),
        format!("{ABC}  ./日本"),
    ];
    assert_eq!(checksum(&dir, &["."]).1, expected.join("\n") + "\n");
}

// Other systems refuse to create such a name.
#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_keeps_its_bytes() {
    use std::os::unix::ffi::OsStrExt;
    let dir = Scratch::new();
    dir.write(std::ffi::OsStr::from_bytes(b"caf\xe9"), "abc");
    assert_eq!(
        run(&dir, &["."]).stdout,
        [ABC.as_bytes(), b"  ./caf\xe9\n"].concat()
    );
}

#[test]
fn links_and_pipes_are_left_out() {
    let dir = Scratch::new();
    dir.write("file", "abc");
    for (link, target) in [("link", "file"), ("loop", "."), ("broken", "gone")] {
        symlink(target, dir.0.join(link)).unwrap();
    }
    assert!(
        Command::new("mkfifo")
            .arg(dir.0.join("pipe"))
            .status()
            .unwrap()
            .success()
    );
    let (status, sums, _) = checksum(&dir, &["."]);
    assert_eq!((status, sums), (0, format!("{ABC}  ./file\n")));
}

#[test]
fn an_unreadable_file_is_named_and_the_rest_are_hashed() {
    let dir = Scratch::new();
    dir.write("a", "abc");
    dir.write("z", "abc");
    let secret = dir.write("m/secret", "abc");
    fs::set_permissions(&secret, fs::Permissions::from_mode(0o000)).unwrap();
    if fs::read(&secret).is_ok() {
        // Permissions do not stop root, but a path that is too long to open does.
        for _ in 0..20 {
            fs::create_dir(dir.0.join("outer")).unwrap();
            fs::rename(dir.0.join("m"), dir.0.join("outer").join("d".repeat(250))).unwrap();
            fs::rename(dir.0.join("outer"), dir.0.join("m")).unwrap();
        }
    }
    let (status, sums, log) = checksum(&dir, &["."]);
    assert_eq!((status, sums), (1, format!("{ABC}  ./a\n{ABC}  ./z\n")));
    assert!(log.contains("/secret\": "), "{log}");
}

#[test]
fn a_missing_directory_is_named() {
    let (status, sums, log) = checksum(&Scratch::new(), &["nowhere"]);
    assert_eq!((status, sums.as_str()), (1, ""));
    assert!(log.contains("nowhere"), "{log}");
}

#[test]
fn bad_arguments_get_the_usage() {
    for args in [&["a", "b"][..], &["--fast"]] {
        let (status, _, log) = checksum(&Scratch::new(), args);
        assert_eq!(status, 2);
        assert!(log.starts_with("usage:"), "{log}");
    }
}
