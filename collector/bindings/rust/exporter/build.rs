//! Has meson build the exporter, and gives its objects and libraries to Rust's linker.
//! `RINGPROF_BUILD_DIR` names a meson build folder to use, in place of a new one.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET: &str = "exporter/ringprof-exporter";

fn run(command: &mut Command) -> Result<String, String> {
    let advice = "the exporter needs the [build] packages of ringprof's tools/packages.txt";
    let output = command
        .output()
        .map_err(|error| format!("can't run {:?}: {error}; {advice}", command.get_program()))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));

    if !output.status.success() {
        return Err(format!("{command:?} failed; {advice}:\n{stdout}{stderr}"));
    }
    Ok(stdout.into())
}

fn ninja(folder: &Path) -> Command {
    let mut command = Command::new("ninja");
    command.current_dir(folder);
    command
}

fn build() -> Result<(), String> {
    let variable = |name| env::var(name).unwrap_or_default();
    let root = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../../../..");
    let mut folder = PathBuf::from(variable("RINGPROF_BUILD_DIR"));

    println!("cargo:rerun-if-env-changed=RINGPROF_BUILD_DIR");
    for part in ["exporter", "proto", "shm"] {
        println!("cargo:rerun-if-changed={}", root.join(part).display());
    }
    if folder.as_os_str().is_empty() {
        folder = Path::new(&variable("OUT_DIR")).join("meson");
        if !folder.join("build.ninja").exists() {
            run(Command::new("meson")
                .args(["setup", "-Dtests=disabled"])
                .args([&folder, &root]))?;
        }
        run(ninja(&folder).args(["-j", &variable("NUM_JOBS"), TARGET]))?;
    }

    let link = run(ninja(&folder).args(["-t", "commands", "-s", TARGET]))?;
    let words = link.split_whitespace().map(|word| word.trim_matches('\''));
    for word in words.skip_while(|word| *word != TARGET).skip(1) {
        // Paths are relative to the folder, or absolute.
        let argument = if word.starts_with('-') {
            word.into()
        } else {
            folder.join(word)
        };
        println!("cargo:rustc-link-arg={}", argument.display());
    }
    // Rust names libc before these, and a linker may not search earlier libraries again.
    println!("cargo:rustc-link-arg=-lc");
    println!("cargo:rustc-link-arg=-lgcc");
    Ok(())
}

fn main() {
    if let Err(problem) = build() {
        eprintln!("error: {problem}");
        std::process::exit(1);
    }
}
