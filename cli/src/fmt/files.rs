//! Finds files and their editions, and replaces them.

use anyhow::{Context, Result, bail, ensure};
use ignore::{DirEntry, WalkBuilder};
use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};
use toml::Value;

const MANIFEST: &str = "Cargo.toml";

/// The files among `paths` and the Rust files under the folders among them, each once.
pub fn find(paths: &[PathBuf]) -> Vec<Result<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        if !path.is_dir() {
            found.push(Ok(path.clone()));
            continue;
        }
        let mut walk = WalkBuilder::new(path);
        walk.sort_by_file_name(Ord::cmp).filter_entry(|entry| !is_build_folder(entry));
        found.extend(walk.build().filter_map(|entry| match entry {
            Ok(entry) => is_rust_file(entry.path()).then(|| Ok(entry.into_path())),
            Err(error) => Some(Err(error.into())),
        }));
    }
    let mut seen = HashSet::new();
    found.retain(|file| {
        let real = file.as_ref().ok().and_then(|path| path.canonicalize().ok());
        real.is_none_or(|real| seen.insert(real))
    });
    found
}

fn is_rust_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs") && path.is_file()
}

/// A module can be named `target` too, and a build folder of any name has Cargo's tag.
fn is_build_folder(entry: &DirEntry) -> bool {
    let path = entry.path();
    let is_module = || path.join("mod.rs").exists() || path.with_extension("rs").exists();
    (entry.file_name() == "target" && !is_module()) || path.join("CACHEDIR.TAG").exists()
}

/// The nearest folder with a manifest, as a path from the current one.
pub fn current_package() -> Result<PathBuf> {
    let mut relative = PathBuf::from(".");
    for folder in env::current_dir()?.ancestors() {
        if folder.join(MANIFEST).is_file() {
            return Ok(relative);
        }
        relative.push("..");
    }
    bail!("there is no {MANIFEST} in this folder or above it, so name the files to format")
}

/// The edition of the package that `folder` is in, if it is in one.
pub fn edition(folder: &Path) -> Result<Option<String>> {
    let Some((root, package)) = nearest_table(folder, "package")? else { return Ok(None) };
    let edition = match package.get("edition") {
        None => return Ok(Some("2015".into())),
        Some(Value::Table(_)) => {
            let named = package.get("workspace").and_then(Value::as_str);
            let workspace = nearest_table(&root.join(named.unwrap_or("")), "workspace")?;
            workspace.and_then(|(_, table)| table.get("package")?.get("edition").cloned())
        }
        Some(edition) => Some(edition.clone()),
    };
    match edition {
        Some(Value::String(edition)) => Ok(Some(edition)),
        _ => bail!("cannot find the edition that {} means", root.join(MANIFEST).display()),
    }
}

/// The table `name` of the nearest manifest that has one, and that manifest's folder.
fn nearest_table(folder: &Path, name: &str) -> Result<Option<(PathBuf, Value)>> {
    for folder in folder.ancestors().filter(|folder| folder.join(MANIFEST).is_file()) {
        let path = folder.join(MANIFEST);
        let read = || anyhow::Ok(fs::read_to_string(&path)?.parse::<toml::Table>()?);
        let mut manifest = read().with_context(|| format!("cannot read {}", path.display()))?;
        if let Some(table) = manifest.remove(name) {
            return Ok(Some((folder.into(), table)));
        }
    }
    Ok(None)
}

/// Replaces a file in one step, so that a failure leaves it whole. `path` is canonical.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let old = fs::metadata(path)?;
    ensure!(!old.permissions().readonly(), "it is read-only");
    let mut new = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    new.write_all(text.as_bytes())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and it is root in a container that must not keep it.
        let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
    }
    new.as_file().set_permissions(old.permissions())?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    Ok(())
}
