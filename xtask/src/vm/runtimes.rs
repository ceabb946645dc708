//! The runtimes whose stacks a guest takes, each with as few of its files as it needs.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::machine::copy_libraries;
use crate::{matrix, test};

pub fn install(shell: &Shell, root: &Path) -> Result<()> {
    test::install_basic_packages(shell)?;
    let (sources, programs) =
        (Path::new("tests/programs/stacks"), shell.create_dir(root.join("stacks"))?);
    let [php, ruby, go, java] =
        ["stacks.php", "stacks.rb", "stacks.go", "Stacks.java"].map(|name| sources.join(name));
    cmd!(shell, "cp xtask/vm/contenders.py {php} {ruby} {programs}").run()?;
    cmd!(shell, "javac -d {programs} {java}").run()?;
    let compiler = matrix::install_one(shell, "go-1.26")?.join("bin/go");
    cmd!(shell, "{compiler} build -o {programs}/go {go}")
        .env("CGO_ENABLED", "0")
        .env_remove("GOROOT")
        .run()?;

    cmd!(shell, "jlink --add-modules java.base --output {root}/java").run()?;
    cmd!(shell, "cp --recursive --parents /usr/lib/python3.11/encodings {root}").run()?;
    let interpreters = ["/usr/bin/python3", "/usr/bin/php", "/usr/bin/ruby"];
    cmd!(shell, "cp --parents {interpreters...} {root}").run()?;
    let jvm = root.join("java/lib/server/libjvm.so");
    let [python, php, ruby] = interpreters.map(Path::new);
    copy_libraries(shell, &[python, php, ruby, &jvm], root)
}
