//! The helpers for Node and Python, at the paths from which users install them.

use std::process::Command;

use super::{Folder, RATETWIN, has, in_repository, output, script};

#[test]
fn the_python_helper_serves_and_checks() {
    let package = in_repository("adapters/python");
    let manifest = std::fs::read_to_string(package.join("pyproject.toml")).unwrap();
    assert!(manifest.contains("\"ratetwin-adapter\""));
    if has("python3") {
        let (folder, mut python) = (Folder::new(), Command::new("python3"));
        python.arg(script("with_helper.py")).current_dir(folder.path("")).env("RATETWIN_BIN", RATETWIN);
        // Either layout of a package installs alike.
        python.env("PYTHONPATH", std::env::join_paths([package.join("src"), package]).unwrap());
        assert_eq!(output(python.env("PYTHONDONTWRITEBYTECODE", "1"), 0), "pass fail\n");
    }
}

#[cfg(unix)]
#[test]
fn the_node_helper_serves_and_checks() {
    if has("node") {
        // As `npm install` of a folder leaves it.
        let (folder, mut node) = (Folder::new(), Command::new("node"));
        std::fs::create_dir(folder.path("node_modules")).unwrap();
        let installed = folder.path("node_modules/ratetwin-adapter");
        std::os::unix::fs::symlink(in_repository("adapters/node"), installed).unwrap();
        for name in ["serve.mjs", "check.mjs"] {
            std::fs::copy(script(name), folder.path(name)).unwrap();
        }
        node.arg("check.mjs").current_dir(folder.path("")).env("RATETWIN_BIN", RATETWIN);
        assert_eq!(output(&mut node, 0), "pass fail\n");
    }
}

#[test]
fn the_bare_examples_stay_where_the_guide_runs_them() {
    for (program, example) in [("python3", "bare.py"), ("node", "bare.js")] {
        if has(program) {
            let folder = Folder::new();
            let mut command = folder.command(&format!("check --seed 1 --cases 3 --timeout 60s -- {program}"));
            output(command.arg(in_repository("adapters/examples").join(example)), 0);
        }
    }
}
