//! Makes libringprof.a from the checkout's C sources, or takes the one in `RINGPROF_LIB_DIR`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

/// All other C files in `collector/` and `shm/` belong to the collector, unless their names end in
/// another architecture.
const LEFT_OUT: [&str; 3] = [
    "collector/bindings",
    "collector/heap/hooks",
    "collector/unwind/libunwind_mode.c",
];

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn check_target() -> Result<(), String> {
    let architecture = variable("CARGO_CFG_TARGET_ARCH");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || !ARCHITECTURES.contains(&&*architecture) {
        return Err(
            "ringprof runs on Linux, x86-64 and aarch64; make it a dependency under \
                    [target.'cfg(target_os = \"linux\")'.dependencies]"
                .into(),
        );
    }
    // musl links statically by default, and Cargo does not report that as a target feature.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    if variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
        || (variable("CARGO_CFG_TARGET_ENV") == "musl" && !flags.contains("-crt-static"))
    {
        return Err("ringprof needs a dynamically linked libc: build with \
                    RUSTFLAGS='-C target-feature=-crt-static'"
            .into());
    }
    Ok(())
}

fn find_sources(root: &Path, path: &Path, sources: &mut Vec<PathBuf>) -> Result<(), String> {
    let is_foreign = ARCHITECTURES.iter().any(|architecture| {
        *architecture != variable("CARGO_CFG_TARGET_ARCH")
            && path
                .to_string_lossy()
                .ends_with(&format!("_{architecture}.c"))
    });
    if is_foreign || LEFT_OUT.iter().any(|name| path == root.join(name)) {
        return Ok(());
    }
    if !path.is_dir() {
        sources.extend(path.extension().filter(|e| *e == "c").map(|_| path.into()));
        return Ok(());
    }
    entries(path)?
        .iter()
        .try_for_each(|entry| find_sources(root, entry, sources))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let listing = fs::read_dir(folder).map_err(|error| {
        format!(
            "can't read {}: {error}; the crate needs ringprof's whole checkout, or \
             RINGPROF_LIB_DIR naming the folder of libringprof.a",
            folder.display()
        )
    })?;
    let mut paths: Vec<_> = listing.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

fn run(command: &mut Command) -> Result<(), String> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{command:?} failed: {status}")),
        Err(error) => Err(format!("can't run {:?}: {error}", command.get_program())),
    }
}

fn run_all(commands: impl Iterator<Item = Command> + Send) -> Result<(), String> {
    let commands = Mutex::new(commands);
    let next = || commands.lock().ok()?.next();
    let work = || std::iter::from_fn(next).try_for_each(|mut command| run(&mut command));

    thread::scope(|scope| {
        let jobs = variable("NUM_JOBS").parse().unwrap_or(1);
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("a worker panicked"))
    })
}

fn build_archive(root: &Path, out: &Path) -> Result<(), String> {
    let mut sources = Vec::new();
    for entry in [
        entries(&root.join("collector"))?,
        entries(&root.join("shm"))?,
    ]
    .concat()
    {
        if !entry.ends_with("bindings") {
            println!("cargo:rerun-if-changed={}", entry.display());
        }
        find_sources(root, &entry, &mut sources)?;
    }
    // Optimized in every profile: it runs in signal handlers, on small stacks.
    let compiler = cc::Build::new()
        .opt_level(2)
        .pic(true)
        .warnings(false)
        .force_frame_pointer(true)
        .try_get_compiler()
        .map_err(|error| format!("ringprof needs a C compiler: {error}"))?;
    let version = format!("-DRINGPROF_VERSION=\"{}\"", variable("CARGO_PKG_VERSION"));
    // As in collector/meson.build.
    let tls_model =
        (variable("CARGO_CFG_TARGET_ENV") == "gnu").then_some("-ftls-model=initial-exec");
    let objects: Vec<_> = (0..sources.len())
        .map(|i| out.join(format!("{i}.o")))
        .collect();

    run_all(sources.iter().zip(&objects).map(|(source, object)| {
        let mut command = compiler.to_command();
        command.args([
            "-std=gnu11",
            "-D_GNU_SOURCE",
            &version,
            "-fvisibility=hidden",
        ]);
        command.args(["-fno-plt", "-fno-lto"]).args(tls_model);
        command
            .arg("-I")
            .arg(root)
            .arg("-c")
            .arg(source)
            .arg("-o")
            .arg(object);
        command
    }))?;
    run(Command::new("sh")
        .arg(root.join("collector/static/make-archive"))
        .arg(out.join("libringprof.a"))
        .args(&objects)
        .arg("--")
        .arg(compiler.path())
        .args(compiler.args()))
}

/// As in "rustc 1.85.0 (4d91de4e4 2025-02-17)".
fn compiler_version() -> Result<String, String> {
    let output = Command::new(variable("RUSTC"))
        .arg("--version")
        .output()
        .map_err(|error| format!("can't ask rustc for its version: {error}"))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

fn build() -> Result<(), String> {
    let manifest = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    let root = manifest.ancestors().nth(3).unwrap_or(&manifest);
    let out = PathBuf::from(variable("OUT_DIR"));

    check_target()?;
    println!("cargo:rerun-if-env-changed=RINGPROF_LIB_DIR");
    match variable("RINGPROF_LIB_DIR").as_str() {
        "" => build_archive(root, &out)?,
        // A copy, so that a folder such as /usr/lib does not join the linker's search.
        folder => {
            let archive = Path::new(folder).join("libringprof.a");
            println!("cargo:rerun-if-changed={}", archive.display());
            fs::copy(&archive, out.join("libringprof.a")).map_err(|error| {
                format!(
                    "RINGPROF_LIB_DIR: can't read {}: {error}",
                    archive.display()
                )
            })?;
        }
    }
    println!("cargo:rustc-link-search=native={}", out.display());
    println!("cargo:rustc-link-lib=static=ringprof");
    println!("cargo:rustc-env=RINGPROF_CHECKOUT={}", root.display());
    println!("cargo:rustc-env=RINGPROF_RUSTC={}", compiler_version()?);
    Ok(())
}

fn main() {
    if let Err(problem) = build() {
        eprintln!("error: {problem}");
        std::process::exit(1);
    }
}
