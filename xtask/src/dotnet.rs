//! Compiles C# with nothing but the SDK's compiler, which unlike `dotnet build` fetches no package.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{cache, host};

/// A program that is compiled against the oldest release runs on all.
const CONFIGURATION: &str = r#"{"runtimeOptions": {
  "framework": {"name": "Microsoft.NETCore.App", "version": "6.0.0"}, "rollForward": "LatestMajor"
}}"#;
const LIBRARIES: [&str; 9] = [
    "System.Collections",
    "System.Collections.Immutable",
    "System.Console",
    "System.Memory",
    "System.Private.CoreLib",
    "System.Runtime",
    "System.Runtime.InteropServices",
    "System.Text.Json",
    "System.Threading.Thread",
];
/// It is compiled into every program.
const SHARED_SOURCE: &str = "tests/programs/GcLog.cs";

/// Where [`compile`] puts the program whose source is `NAME.cs`.
pub fn program(name: impl AsRef<Path>) -> Result<PathBuf> {
    Ok(cache::builds_dir()?.join("dotnet-programs").join(name).with_extension("dll"))
}

/// Every warning is an error, which makes this the linter too.
pub fn compile(shell: &Shell, source: &Path) -> Result<()> {
    let builds = cache::builds_dir()?;
    let only_in = |folder: &str| -> Result<PathBuf> {
        shell.read_dir(builds.join(folder))?.pop().with_context(|| format!("{folder} is empty"))
    };
    let host = builds.join("dotnet-10/lib/dotnet/dotnet");
    let compiler = only_in("dotnet-10/lib/dotnet/sdk")?.join("Roslyn/bincore/csc.dll");
    let framework = only_in("dotnet-6/lib/dotnet/shared/Microsoft.NETCore.App")?;
    let references = LIBRARIES.map(|name| format!("-r:{}/{name}.dll", framework.display()));

    let program = program(source.file_name().context("the source has no name")?)?;
    shell.write_file(program.with_extension("runtimeconfig.json"), CONFIGURATION)?;
    let options = ["-nologo", "-optimize", "-nullable:enable", "-warn:9999", "-warnaserror"];
    let shared = host::workspace().join(SHARED_SOURCE);
    cmd!(shell, "{host} {compiler} {options...} {references...} -out:{program} {source} {shared}")
        .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
        .quiet()
        .run()?;
    Ok(())
}
