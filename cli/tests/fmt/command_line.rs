//! Paths, standard input, exit codes and errors.

use super::{Package, run};
use std::fs;

const UNTIDY: &str = "graph!{fn f(x:f32[?])->_{x}}\nfn  g(){}\n";
const TIDY: &str = "graph! {\n    fn f(x: f32[?]) -> _ {\n        x\n    }\n}\nfn g() {}\n";

#[test]
fn check_prints_a_diff_and_writes_nothing() {
    let package = Package::new("");
    // Plain rustfmt would change only the second.
    let texts = ["graph! { fn f(x:f32[?]) {} }\n", "fn  g() {}\n", TIDY];
    let names = ["src/a.rs", "src/b.rs", "src/c.rs"];
    names.iter().zip(texts).for_each(|(name, text)| package.write(name, text));
    let outcome = package.fmt(&["--check", "src"]);
    assert_eq!((outcome.code, &*outcome.stderr), (1, ""));
    for line in ["a.rs\n@@", "+    fn f(x: f32[?]) {}\n", "b.rs\n@@", "-fn  g() {}\n+fn g() {}\n"] {
        assert!(outcome.stdout.contains(line), "{}", outcome.stdout);
    }
    assert!(!outcome.stdout.contains("c.rs"));
    assert_eq!(names.map(|name| package.read(name)), texts);
    assert_eq!(package.fmt(&["--check", "src/c.rs"]).success(), "");
}

#[test]
fn an_editor_pipes_a_file_from_its_folder() {
    let package = Package::new("tab_spaces = 2");
    package.write("src/a/b.rs", UNTIDY);
    let text = format!("mod missing;\nasync fn h() {{}}\n{UNTIDY}");
    let expected = format!("mod missing;\nasync fn h() {{}}\n{}", TIDY.replace("    ", "  "));
    for arguments in [&[][..], &["-"]] {
        let outcome =
            run(package.command(arguments).current_dir(package.path("src/a")), Some(&text));
        assert_eq!(outcome.success(), expected);
    }
    assert_eq!(run(&mut package.command(&["--check"]), Some(&text)).code, 1);
    assert_eq!(run(&mut package.command(&["--check"]), Some(&expected)).success(), "");
    assert_eq!(package.pipe("").stdout, "");
    assert_eq!(package.read("src/a/b.rs"), UNTIDY);
}

#[test]
#[cfg(unix)]
fn with_no_paths_and_no_input_it_takes_the_package() {
    let package = Package::new("");
    package.write("src/lib.rs", TIDY);
    package.write("tests/a.rs", UNTIDY);
    assert_eq!(run(&mut package.command(&["--check"]), Some("")).code, 1);
    run(package.command(&[]).current_dir(package.path("src")), None).success();
    assert_eq!(package.read("tests/a.rs"), TIDY);
}

#[test]
fn folders_are_walked_without_builds_and_ignored_files() {
    let package = Package::new("");
    package.write(".git/HEAD", "");
    package.write(".gitignore", "scratch/\n");
    package.write("build/CACHEDIR.TAG", "");
    let left = ["target/a.rs", "build/a.rs", "scratch/a.rs", "notes.txt"];
    let taken = ["src/target/mod.rs", "src/a b.rs"];
    left.iter().chain(&taken).for_each(|name| package.write(name, UNTIDY));
    package.fmt(&[".", "src"]).success();
    assert_eq!(left.map(|name| package.read(name)), [UNTIDY; 4]);
    assert_eq!(taken.map(|name| package.read(name)), [TIDY; 2]);
    package.fmt(&["scratch/a.rs"]).success();
    assert_eq!(package.read("scratch/a.rs"), TIDY);
}

#[test]
fn each_package_has_its_own_edition() {
    let package = Package::new("");
    package.write("Cargo.toml", "[workspace.package]\nedition = \"2021\"\n");
    package.write("new/Cargo.toml", "[package]\nedition.workspace = true\n");
    package.write("new/lib.rs", "async  fn gen() {}\n");
    package.write("old/Cargo.toml", "[package]\n");
    package.write("old/lib.rs", "fn  async() {}\n");
    package.fmt(&["."]).success();
    assert_eq!(package.read("new/lib.rs"), "async fn gen() {}\n");
    assert_eq!(package.read("old/lib.rs"), "fn async() {}\n");
}

#[test]
fn a_bad_file_is_named_and_left_and_the_others_are_formatted() {
    let package = Package::new("");
    let deep = format!("graph! {{ fn f() {{ {}{} }} }}", "(".repeat(5000), ")".repeat(5000));
    let bad = [
        ("graph! {\n  fn größe(x: f32[.. S, ?]) { x @ x }\n}\n", "2:33: unexpected `@`"),
        ("graph! {\n  fn f(x: f32[2 3]) {}\n}\n", "2:17: unexpected `3`"),
        ("graph! {\n  fn f(x: f32[?]) { x[0, 1] + }\n}\n", "2:31: expected expression, found `}`"),
        ("graph! {\n  fn f(x: f32[?) {}\n}\n", "2:14: mismatched closing delimiter"),
        ("graph! { fn f(x: f32[?]) {} }\nfn g() { let = 1; }\n", "2:14: expected pattern"),
        ("fn  f() {}\nfn g( {}\n", "2:10: this file contains an unclosed delimiter"),
        ("graph! {\n  fn f() { x.y::<>() }\n}\n", "2:15: rustfmt could change the meaning"),
        ("graph! {\n  fn /* why */ f() {}\n}\n", "2:6: rustfmt would lose or change this comment"),
        (&deep, "1:218: this is nested more than"),
    ];
    for (index, (text, _)) in bad.iter().enumerate() {
        package.write(&format!("{index}.rs"), text);
    }
    fs::write(package.path("latin.rs"), b"// gr\xf6\xdfe\n").unwrap();
    package.write("good.rs", UNTIDY);
    let outcome = package.fmt(&[".", "absent.rs"]);
    assert_eq!((outcome.code, package.read("good.rs")), (1, TIDY.into()));
    for (index, (text, error)) in bad.iter().enumerate() {
        assert_eq!(package.read(&format!("{index}.rs")), *text);
        assert!(
            outcome.stderr.contains(&format!("error: {index}.rs:{error}")),
            "{index}: {}",
            outcome.stderr
        );
    }
    for error in
        ["cannot read absent.rs", "cannot read latin.rs: stream did not contain valid UTF-8"]
    {
        assert!(outcome.stderr.contains(error), "{}", outcome.stderr);
    }
    let piped = package.pipe(bad[0].0);
    assert_eq!((piped.code, &*piped.stdout), (1, ""));
    assert_eq!(piped.stderr, "error: <stdin>:2:33: unexpected `@`\n");
}

#[test]
fn a_missing_rustfmt_and_bad_settings_are_explained() {
    let package = Package::new("max_width = \"wide\"");
    package.write("a.rs", UNTIDY);
    package.write("b.rs", UNTIDY);
    let outcome =
        run(package.command(&["."]).env("PATH", package.path("bin")).env_remove("RUSTFMT"), None);
    assert_eq!(
        (outcome.code, outcome.stderr.matches("rustup component add rustfmt").count()),
        (1, 1)
    );
    let outcome = package.fmt(&["a.rs"]);
    assert!(outcome.code == 1 && outcome.stderr.contains("max_width"), "{}", outcome.stderr);
    assert_eq!(package.read("a.rs"), UNTIDY);
}

#[test]
#[cfg(unix)]
fn symlinks_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let package = Package::new("");
    for (name, mode) in [("real.rs", 0o750), ("locked.rs", 0o444)] {
        package.write(name, UNTIDY);
        fs::set_permissions(package.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    symlink("real.rs", package.path("link.rs")).unwrap();
    symlink(".", package.path("cycle")).unwrap();
    let outcome = package.fmt(&["."]);
    assert_eq!(outcome.stderr, "error: cannot write locked.rs: it is read-only\n");
    assert_eq!([package.read("real.rs"), package.read("locked.rs")], [TIDY, UNTIDY]);
    assert!(package.path("link.rs").is_symlink());
    assert_eq!(fs::metadata(package.path("real.rs")).unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
#[cfg(unix)]
fn a_failed_write_leaves_the_old_file_whole() {
    let (package, text) = (Package::new(""), UNTIDY.repeat(100));
    package.write("a.rs", &text);
    // Files can grow to one block, as on a disk that is nearly full.
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" fmt a.rs";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_shapewise")]).current_dir(package.path(""));
    let outcome = run(&mut shell, None);
    assert!(
        outcome.code == 1 && outcome.stderr.contains("cannot write a.rs"),
        "{}",
        outcome.stderr
    );
    assert_eq!(package.read("a.rs"), text);
    assert_eq!(fs::read_dir(package.path("")).unwrap().count(), 3);
}
