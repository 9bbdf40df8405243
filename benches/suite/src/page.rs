//! Keeps tables in a Markdown page, between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->`.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::table::Table;

/// The text with its markers around it.
pub fn section(table: &Table, text: &str) -> String {
    let [open, close] = markers(table);
    format!("{open}\n{text}\n{close}")
}

/// Fails unless the page has sound markers for at least one of the tables.
pub fn check(path: &Path, tables: &[&Table]) -> Result<()> {
    let (page, mut has_any) = (read(path)?, false);
    for table in tables {
        has_any |= find(&page, table)?.is_some();
    }
    ensure!(
        has_any,
        "{} has no markers for a table that is chosen in full",
        path.display()
    );
    Ok(())
}

/// Does nothing if the page has no markers for this table.
pub fn write(path: &Path, table: &Table, text: &str) -> Result<()> {
    let mut page = read(path)?;
    if let Some(old) = find(&page, table)? {
        page.replace_range(old, &section(table, text));
        fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("wrote {} to {}", table.name, path.display());
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn markers(table: &Table) -> [String; 2] {
    ["", "/"].map(|slash| format!("<!-- {slash}bench:{} -->", table.name))
}

fn find(page: &str, table: &Table) -> Result<Option<Range<usize>>> {
    let [open, close] = markers(table);
    let places = |marker: &str| Vec::from_iter(page.match_indices(marker).map(|it| it.0));
    match (&places(&open)[..], &places(&close)[..]) {
        ([], []) => Ok(None),
        (&[start], &[end]) if start < end => Ok(Some(start..end + close.len())),
        _ => bail!("a page must have {open} once, and then {close} once"),
    }
}
