//! The policies that the manual shows.

use std::fs;

use sluicegate::Policy;

use crate::support::in_repository;

/// Each block fenced as `toml`, with its first line's number.
fn toml_blocks(page: &str) -> Vec<(usize, String)> {
    let mut lines = page.lines().zip(1..);
    let mut blocks = Vec::new();
    while let Some((_, number)) = lines.find(|(line, _)| line.trim() == "```toml") {
        let inside = lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != "```");
        blocks.push((number + 1, inside.map(|line| format!("{line}\n")).collect()));
    }
    blocks
}

#[test]
fn every_toml_block_in_the_manual_loads() {
    let files = [".", "docs"].into_iter().flat_map(|folder| fs::read_dir(in_repository(folder)).unwrap());
    let pages = files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md"));
    let mut loaded = 0;
    for page in pages {
        for (line, mut block) in toml_blocks(&fs::read_to_string(&page).unwrap()) {
            if block.contains("dependencies]") {
                continue;
            }
            // A block may show only settings.
            if !block.contains("[limits") {
                block.push_str("[limits.api]\nrate = '1/s'");
            }
            Policy::from_toml(&block)
                .unwrap_or_else(|error| panic!("{}, block at line {line}: {error}", page.display()));
            loaded += 1;
        }
    }
    assert!(loaded >= 5, "{loaded}");
}

#[test]
fn the_recipes_page_quotes_the_recipes() {
    let files = fs::read_dir(in_repository("examples/recipes")).unwrap();
    let recipes: Vec<_> = files.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
    let blocks = toml_blocks(&fs::read_to_string(in_repository("docs/recipes.md")).unwrap());
    assert!(!blocks.is_empty());
    for (line, block) in blocks {
        assert!(recipes.iter().any(|recipe| recipe.contains(&block)), "the block at line {line} is in no recipe");
    }
}
