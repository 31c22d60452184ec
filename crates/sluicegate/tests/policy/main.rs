//! Policies and account files, as their authors meet them.
#![cfg(test)]

mod account_columns;
mod account_files;
mod bounds;
mod docs;
mod errors;
mod example;
mod paths;
mod patterns;
mod prices;
mod random;
mod rates;
mod recipes;
mod support;
mod typing;
mod warnings;
