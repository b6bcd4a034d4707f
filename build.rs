//! Builds the guest, the static program that runs first inside every sandbox.
//!
//! For a target that the guest does not support, the file is left empty and rollbook refuses
//! sandboxes at run time. For one that it supports, a guest that does not build fails the build.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SOURCE: &str = "src/runtime/guest";
/// Those for which the constants in the guest's `sys.rs` are right.
const ARCHITECTURES: [&str; 5] = ["x86_64", "aarch64", "riscv64", "powerpc64", "s390x"];
const NEXT_STEP: &str = "It is linked statically. If the link failed, install a static C library \
    (`dnf install glibc-static`, `apt install libc6-dev`) and build again.";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let guest = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("guest");
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") != "linux" || !ARCHITECTURES.contains(&&*target("ARCH")) {
        return fs::write(guest, []);
    }
    if let Err(error) = compile(&guest) {
        println!("cargo::error=cannot build the program that runs inside sandboxes ({SOURCE}):");
        for line in error.to_string().lines() {
            println!("cargo::error={line}");
        }
        println!("cargo::error={NEXT_STEP}");
    }
    Ok(())
}

fn compile(guest: &Path) -> io::Result<()> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc.arg(Path::new(SOURCE).join("main.rs")).arg("-o").arg(guest);
    rustc.args(["--edition=2024", "--crate-name=guest"]);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.arg("-Ctarget-feature=+crt-static");
    if let Ok(target) = env::var("TARGET") {
        rustc.arg(format!("--target={target}"));
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let output = rustc.output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&output.stderr)))
    }
}
