//! Seeded random input: it loads or gets a message, and never panics.

use fastrand::Rng;
use sluicegate::{Limiter, Policy, Rate};

use crate::support::{EXAMPLE, Engine, call, policy, with_accounts};

fn pieces(rng: &mut Rng, choices: &str, most: usize) -> String {
    let choices: Vec<&str> = choices.split('¦').collect();
    (0..rng.usize(..=most)).map(|_| choices[rng.usize(..choices.len())]).collect()
}

fn damaged(rng: &mut Rng, text: &str) -> String {
    const SCRAPS: &str =
        "\"¦'¦[¦]¦{¦}¦=¦,¦;¦.¦\n¦\r¦\t¦ ¦#¦/¦*¦\\¦0¦-1¦1e400¦nan¦99999999999999999999¦é¦İ¦\u{a0}¦\0¦@¦true";
    let scraps: Vec<_> = SCRAPS.split('¦').map(str::as_bytes).collect();
    String::from_utf8_lossy(&test_servers::damaged(rng, text.as_bytes(), &scraps)).into_owned()
}

#[test]
fn a_rate_that_parses_prints_as_itself() {
    const AMOUNT: &str = "1¦0¦25¦000¦999999999999¦.¦,¦_¦ ¦\u{a0}¦’¦k¦M¦r¦-¦İ¦é¦rpm";
    const WINDOW: &str = "1¦0¦7¦24¦366¦.5¦ ¦s¦ms¦m¦M¦h¦d¦week¦month¦year¦İ¦/";
    let mut rng = test_servers::seeded(1);
    let mut parsed = 0;
    for _ in 0..50_000 {
        let text = pieces(&mut rng, AMOUNT, 3) + &pieces(&mut rng, "/¦ per ¦ ", 1) + &pieces(&mut rng, WINDOW, 3);
        if let Ok(rate) = text.parse::<Rate>() {
            assert_eq!(rate.to_string().parse::<Rate>().unwrap(), rate, "{text}");
            parsed += 1;
        }
    }
    assert!(parsed > 200, "{parsed}");
}

#[test]
fn a_path_is_never_both_let_off_by_a_pattern_and_outside_it() {
    const PATH: &str = "/¦/¦/¦a¦A¦b¦.¦..¦%2e¦%2F¦%¦%ff¦İ¦?¦#¦://¦*¦**¦{x}¦{";
    let mut rng = test_servers::seeded(2);
    let mut let_off = 0;
    for _ in 0..400 {
        let pattern = format!("/{}", pieces(&mut rng, PATH, 3));
        let limit = |key| format!("[limits.{key}]\nrate = '1/s'\n{key} = {{ path = '{pattern}' }}\n");
        let Ok(policy) = Policy::from_toml(&(limit("when") + &limit("unless"))) else { continue };
        let engine = Engine::new(policy);
        for _ in 0..50 {
            let path = pieces(&mut rng, PATH, 6);
            let met = engine.capacities(&call("GET", &path));
            assert!(!met.is_empty(), "{path} escapes both sides of {pattern}");
            let_off += usize::from(met == "when 1");
        }
    }
    assert!(let_off > 100, "{let_off}");
}

#[test]
fn a_limit_among_many_applies_to_the_same_paths_as_it_does_alone() {
    const PATH: &str = "/¦/¦/¦/¦a¦a¦A¦b¦.¦..¦%61¦%2F¦;¦\\¦İ¦*¦**";
    let (mut rng, mut met) = (test_servers::seeded(5), 0);
    for _ in 0..60 {
        let limit = |n| format!("limits.l{n} = {{ rate = '1/s', when.path = '/{}' }}\n", pieces(&mut rng, PATH, 3));
        let limits: Vec<_> = (0..20).map(limit).filter(|limit| Policy::from_toml(limit).is_ok()).collect();
        let alone: Vec<_> = limits.iter().map(|limit| Engine::new(policy(limit))).collect();
        let together = Engine::new(policy(&limits.concat()));
        for _ in 0..50 {
            let path = pieces(&mut rng, PATH, 5);
            let each = alone.iter().map(|engine| engine.capacities(&call("GET", &path)));
            let each: Vec<_> = each.filter(|met| !met.is_empty()).collect();
            assert_eq!(together.capacities(&call("GET", &path)), each.join(", "), "{path}");
            met += each.len();
        }
    }
    assert!(met > 1000, "{met}");
}

#[test]
fn a_damaged_policy_loads_or_names_a_line() {
    let mut rng = test_servers::seeded(3);
    let mut loaded = 0;
    for _ in 0..3000 {
        let text = damaged(&mut rng, EXAMPLE);
        match Policy::from_toml(&text) {
            Ok(policy) => loaded += usize::from(!policy.describe().is_empty() && policy.warnings().len() < 20),
            Err(error) => assert!(error.to_string().starts_with("line "), "{error}\n{text}"),
        }
    }
    assert!(loaded > 100, "{loaded}");
    assert_eq!(policy(EXAMPLE).limits().len(), 7);
}

#[test]
fn a_damaged_account_file_loads_or_names_itself() {
    const POLICY: &str = "accounts.files = 'accounts.csv'\n[limits.api]\nper = 'api_key'\nrate = '1/s'";
    const ACCOUNTS: &str =
        "api_key,tier,rates.api,rates_expire,billing_day\na,pro,5/s,31 Jan 2030,31\nb,,,,2024-02-29\n";
    let mut rng = test_servers::seeded(4);
    let (folder, policy) = with_accounts(POLICY, ACCOUNTS);
    let mut loaded = 0;
    for _ in 0..1500 {
        std::fs::write(folder.path().join("accounts.csv"), damaged(&mut rng, ACCOUNTS)).unwrap();
        match Limiter::new(policy.clone()) {
            Ok(_) => loaded += 1,
            Err(error) => assert!(error.to_string().contains("accounts.csv"), "{error}"),
        }
    }
    assert!(loaded > 100, "{loaded}");
}
