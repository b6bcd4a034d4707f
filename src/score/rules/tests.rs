use num_rational::BigRational;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use super::verdict::Verdict;
use super::*;
use crate::config::Table;
use crate::types::{Prompt, Task};

pub fn seeded(cases: u32) -> TestRunner {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

fn rule(kind: &str, options: Value) -> Rule {
    Rule::from_config(kind, &Table::of(options)).unwrap()
}

fn score(rule: &Rule, reply: &str, answer: impl Into<Value>) -> f64 {
    rule.grade(reply, Some(&answer.into()), &Task::default()).unwrap().score
}

/// The lines of `table`, each `reply => what`, with `¶` for a line break in the reply.
fn cases(table: &str) -> impl Iterator<Item = (String, &str)> {
    let lines = table.trim().lines().map(|line| line.rsplit_once(" => ").unwrap());
    lines.map(|(reply, what)| (reply.replace('¶', "\n"), what))
}

fn with_choices(choices: Value) -> Task {
    Task { row: [("choices".to_owned(), choices)].into_iter().collect(), ..Task::default() }
}

#[test]
fn each_ideal_reply_scores_one_and_an_empty_reply_is_no_answer() {
    for kind in RuleType::ALL
        .map(RuleType::name)
        .into_iter()
        .filter(|kind| !["regex", "ifeval"].contains(kind))
    {
        for strict in [false, true] {
            let rule = rule(kind, json!({"strict": strict}));
            let answer = if kind == "choice" { json!("C") } else { json!("1250") };
            let task = Task::default();
            let reply = rule.ideal_reply(Some(&answer), &task).unwrap();
            assert_eq!(score(&rule, &reply, answer.clone()), 1.0, "{kind}");
            assert_eq!(rule.grade("", Some(&answer), &task).unwrap(), Verdict::NO_ANSWER, "{kind}");
        }
    }
}

#[test]
fn unusable_references_are_refused_with_a_reason() {
    for (kind, reference, reason) in [
        ("exact", Value::Null, "has no answer"),
        ("contains", json!(["a", " "]), "is empty"),
        ("similarity", json!({"a": 1}), "is not text"),
        ("numeric", json!("several"), "is not one number"),
        ("numeric", json!("2 + 2 is 4\n#### 4"), "is not one number"),
        ("math", json!(r"\boxed{}"), "only markup"),
        ("regex", json!("(a"), "unclosed group"),
        ("regex", json!("a|"), "would match every reply"),
        ("choice", json!("Paris"), "names no option"),
        ("choice", json!("A long sentence"), "names no option"),
        ("json", json!("{'a': 1}"), "not valid JSON"),
    ] {
        let error = rule(kind, json!({})).check(Some(&reference), &Task::default()).unwrap_err();
        assert!(error.to_string().contains(reason), "{kind}: {error}");
    }
}

#[test]
fn bad_options_are_refused() {
    for (kind, options, problem) in [
        ("numeric", json!({"tolerance": -0.1}), "`tolerance` must be at least 0"),
        ("exact", json!({"extract": "(?<=a)b"}), "`extract` is not a valid pattern: look-around"),
        ("regex", json!({"pattern": ""}), "would match every reply"),
        ("json", json!({"schema": {"type": "strin"}}), "`schema` is not a JSON Schema"),
        ("similarity", json!({"threshold": 80}), "between 0 and 1"),
    ] {
        let error = Rule::from_config(kind, &Table::of(options)).err().unwrap().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

/// On the right, the one number that the reply matches, or `-` if it matches none of its own.
const NUMERIC: &str = r"
The answer is 42 because 6*7 is 42 and 6 < 7. => 42
The answer is 6 * 7 = 42. => 42
The answer is 42 = 6 * 7 => 42
The answer is 3 apples + 4 apples = 7 apples. => 7
The answer is 42, which is 6 x 7. => 42
The answer is 42 - a product of 6 and 7. => 42
**Final Answer:** $1,250.50¶¶Ask me 2 more if you like! => 1250.5
### Final answer¶¶**18** eggs, from 3 hens => 18
Answer: She saves $40 in 5 weeks. => 40
Answer: After 5 weeks she has saved $40. => 40
Answer: x = -4 => -4
Answer: She starts with 16 eggs. She eats 7. That leaves 9. => 9
Answer: 16 - 3 = 13 eggs.¶13 * 2 = 26 dollars. => 26
Answer: 42¶Because 6 * 7 = 42, and 42 / 6 = 7. => 42
Answer:¶1. Add to get 5.¶2. Double to get 10. => 10
The answer is 9. Let me check the answer: 9 * 2 = 18. => 9
The answer is 9. If we rounded, the answer would be 10. => 9
So 9 * 2 = 18¶#### 18¶I checked it 2 times. => 18
#### 1. Add up¶2 + 3 = 5¶#### 2. Double it¶That makes 10. => 10
work¶A: 18 => 18
<answer>7</answer> after 3 tries => 7
The answer is 5. Wait, no. The answer is 6. => 6
\boxed{5}¶That was wrong. Final answer: 6 => 6
\boxed{18}. This answer is consistent with all 3 checks. => 18
\boxed{\$1,\!200} => 1200
\boxed{2^{5} \text{ ways}} => 32
\boxed{\text{about 12 eggs}} => 12
She makes **$18** a day from 9 eggs. => 18
**Step 3:** that leaves 11 => 11
The total is 18 dollars (9 eggs at $2). => 18
It is 42, since 6 times 7. => 42
Since 6 times 7 is 42, he has 42. => 42
He had 5 and since he lost 2, he has 3 left. => 3
It is 12, not 13. => 12
The balance is −$30. => -30
The balance is $-30. => -30
It fell to negative 4. => -4
- 8 => 8
Total: 20-5=15 => 15
A 5-year plan => 5
About 6.02e23 atoms => 602000000000000000000000
It is 1.5 \times 10^{-3} m => 0.0015
It is 3 × 10⁸ m/s => 300000000
The area is 24 cm^2. => 24
The area is 24 m². => 24
It makes 3 mol of H2O => 3
It needs 2 1/2 cups => 2.5
It needs 2½ cups => 2.5
So $-\frac{3}{4}$ remains => -0.75
It is .5 => 0.5
It cost Rs.500 => 500
They raised $1.8 billion. => 1800000000
It holds 12,50,000 seats => 1250000
It holds 1 250 000 seats => 1250000
The list is 1,2,3 => -
It rose from 5 to 8. => 8
The answer is twenty-one. => 21
The answer is 0.5 or 1/2. => 0.5
The answer is 5 or 6. => -
It takes 10-12 days. => -
It takes 10 to 12 days. => -
It is between 10 and 12. => -
Answer: 3 + 4 => -
Answer: 1, 2, 3 => -
Answer: 5 and 6 => -
The answer is 18, 2 more than before. => 18
The answer is 9 eggs x $2 per egg = $18. => 18
That makes 18 [1] => 18
That makes 18.¶¶Let me know about the other 2 problems! => 18
The answer is not 7. => -
Answer: not 5 => -
Answer: 5; 6; 7 => -
Answer: 5 6 7 => -
The answer is $2.\overline{6}$ => -
So we get $2.\overline{6}$ => -
The answer is minus 5 => -5
The answer is $- 5$ => -5
So 16 minus 5 leaves 11 => 11
The answer is $5k => 5000
Answer: $1.8M => 1800000
It ends at 3:30 => -
It is 2\sqrt{3} => -
It is \frac{x}{3} => -
It is 4\pi => -
It is 1/0 => -
It is 1e999999999999 => -
\boxed{3, 4} => -
\boxed{3x} => -
\boxed{x > 3} => -
I had 12, so \boxed{1 => -
";

#[test]
fn numeric_finds_the_one_number_that_is_the_answer() {
    let rule = rule("numeric", json!({}));
    let mut wrong = Vec::new();
    for (reply, expected) in cases(NUMERIC) {
        let runs = reply.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty());
        let mut decoys = runs.filter(|run| *run != expected);
        if decoys.any(|decoy| score(&rule, &reply, decoy) > 0.0)
            || (expected != "-" && score(&rule, &reply, expected) < 1.0)
        {
            wrong.push(reply);
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn numeric_options_percentages_and_lists() {
    let plain = rule("numeric", json!({}));
    assert_eq!(score(&plain, "35%", 0.35), 1.0);
    assert_eq!(score(&plain, "35 percent", 35), 1.0);
    assert_eq!(score(&plain, "0.35", "35%"), 1.0);
    assert_eq!(score(&plain, "0.35%", "35%"), 0.0);
    assert_eq!(score(&plain, "0.0000001", 1e-7), 1.0);
    assert_eq!(score(&plain, "9007199254740993", "9007199254740992"), 0.0);
    assert_eq!(score(&plain, "It is 4", json!([3, "$4.00"])), 1.0);
    let near = rule("numeric", json!({"tolerance": 0.03}));
    assert_eq!([score(&near, "103", 100), score(&near, "103.01", 100)], [1.0, 0.0]);
    let strict = rule("numeric", json!({"strict": true}));
    assert_eq!([score(&strict, "#### 4", 4), score(&strict, "I get 4", 4)], [1.0, 0.0]);
    let narrowed = rule("numeric", json!({"extract": r"TOTAL=(\S+)", "strict": true}));
    assert_eq!([score(&narrowed, "TOTAL=1 TOTAL=4 5", 4), score(&narrowed, "4", 4)], [1.0, 0.0]);
}

#[test]
fn the_lexer_reads_back_any_number_it_is_shown() {
    let pick = |items: &[&'static str]| prop::sample::select(items.to_vec());
    let parts = (
        (any::<u64>(), 0..20_u32, 0..10_000_u32),
        (pick(&["", "-", "−"]), pick(&["", "$", "\\$", "€"]), pick(&["", ",", "{,}", "\\,"])),
        (pick(&["", "so ", "(", "**", "x = "]), pick(&["", ".", ", then", ")", "**", " km", "km"])),
    );
    let outcome =
        seeded(1000).run(&parts, |((whole, shift, places), (sign, currency, comma), around)| {
            let whole = (whole / 10_u64.pow(shift)).to_string();
            let groups: Vec<_> =
                whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
            let text = format!(
                "{}{sign}{currency}{}.{places:04}{}",
                around.0,
                groups.join(comma),
                around.1
            );
            let size: BigRational = format!("{whole}{places:04}/10000").parse().unwrap();
            let found: Vec<_> = number::numbers(&text).map(|it| it.value()).collect();
            prop_assert_eq!(found, [Some(if sign.is_empty() { size } else { -size })], "{}", text);
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn no_reply_makes_a_grader_panic_or_fail() {
    let pieces: Vec<_> = [NUMERIC, CHOICE]
        .iter()
        .flat_map(|it| it.split_inclusive(|c: char| !c.is_ascii_alphabetic()))
        .collect();
    let kinds = RuleType::ALL.map(RuleType::name).into_iter().filter(|kind| *kind != "ifeval");
    let rules: Vec<_> = kinds
        .map(|kind| (rule(kind, json!({})), json!(if kind == "choice" { "B" } else { "7" })))
        .collect();
    let outcome =
        seeded(1500).run(&prop::collection::vec(prop::sample::select(pieces), 0..24), |pieces| {
            for (rule, answer) in &rules {
                prop_assert!((0.0..=1.0).contains(&score(rule, &pieces.concat(), answer.clone())));
            }
            Ok(())
        });
    outcome.unwrap();
}

/// On the right, what is extracted, or `-` for no answer.
const CHOICE: &str = r"
C => C
(c) => C
**C.** => C
C) Lisbon => C
C. Lisbon¶¶It lies on the Tagus. => C
C¶¶A is too far north. => C
Lisbon. => C
The answer is Lisbon. => C
Answer: A => A
answer: a => A
The answer is A because it is the oldest. => A
The answer is a city on the Tagus. => -
The correct answer is option (B), not (C). => B
The correct answer is:¶¶**B) Porto** => B
Answer: B. On reflection, the answer is D. => D
The answer is B, and C is a trap. => B
The answer is B, A being too small. => B
$\boxed{\textbf{(D) } 12}$ => D
<answer>b</answer> => B
So I would choose B. => B
Option A is wrong, so option D is correct. => D
It has to be **B**. => B
Porto is second, which is option B. => B
Therefore, D. => D
It is not option B. => -
答案是B => B
A) no¶B) no¶C) no¶D) no => -
A: too small¶B: too large¶Answer: C => C
The answer is A or B. => A or B
Answer: A, C => A, C
Answer: AC => A, C
Answer: Z => -
Vitamin C helps. => -
A good question, I think. => -
The answer is not B. => -
";

#[test]
fn choice_finds_the_option_that_is_picked() {
    let (rule, task) =
        (rule("choice", json!({})), with_choices(json!(["Braga", "Porto", "Lisbon", "Faro"])));
    let extracted = |reply: &str| rule.grade(reply, Some(&json!("A")), &task).unwrap().extracted;
    let wrong =
        cases(CHOICE).filter(|(reply, it)| extracted(reply).as_deref().unwrap_or("-") != *it);
    assert_eq!(wrong.collect::<Vec<_>>(), []);
    assert_eq!(score(&rule, "Answer: A or B", "A"), 0.0);
    assert_eq!(
        [score(&rule, "Answer: C and A", "A,C"), score(&rule, "Answer: A", "AC")],
        [1.0, 0.0]
    );
}

#[test]
fn a_choice_reference_is_a_letter_a_text_or_an_index() {
    let numbers = with_choices(json!({"text": ["1", "2", "3"], "label": ["A", "B", "C"]}));
    let ideal = |options, answer| rule("choice", options).ideal_reply(Some(&answer), &numbers);
    assert_eq!(ideal(json!({}), json!("(b)")).unwrap(), "Answer: B");
    assert_eq!(ideal(json!({}), json!(2)).unwrap(), "Answer: C");
    assert_eq!(ideal(json!({}), json!("2")), None);
    assert_eq!(ideal(json!({}), json!("D")), None);
    assert_eq!(ideal(json!({"answer_is": "text"}), json!("2")).unwrap(), "Answer: B");
    assert_eq!(ideal(json!({"answer_is": "position"}), json!(1)).unwrap(), "Answer: A");
}

#[test]
fn exact_trims_folds_and_normalises_and_no_more() {
    let exact = rule("exact", json!({}));
    assert_eq!(score(&exact, " STRASSE\n", "Straße"), 1.0);
    assert_eq!(score(&exact, "cafe\u{301}", "Café"), 1.0);
    assert_eq!(score(&exact, "Oslo.", "Oslo"), 0.0);
    assert_eq!(score(&rule("exact", json!({"case_sensitive": true})), "oslo", "Oslo"), 0.0);
    assert_eq!(score(&rule("exact", json!({"strict": true})), "Hm.\nAnswer: Oslo.", "Oslo"), 1.0);
}

/// On the right, the answer and its score.
const SHORT_ANSWERS: &str = r"
Quito. => Quito 1
**Quito** => Quito 1
The capital is Quito. => Quito 1
Answer: quito => Quito 1
It's Quito! => Quito 1
Ecuador has the capital Quito. => Quito 1
The capital is near Quito. => Quito 0
Quito, Ecuador => Quito 1
Quito is the capital of Ecuador. => Quito 1
The capital of Ecuador is **Quito**, which lies in the Andes. => Quito 1
The capital is Quito. The largest city is Guayaquil. => Quito 1
The capital is Quito. The largest city is Guayaquil. => Guayaquil 0
Sure! The capital is Quito. Let me know if you need more. => Quito 1
Ecuador lies on the equator. Its capital is Quito. => Quito 1
Quito¶¶It lies high in the Andes. => Quito 1
It is not Cuenca but Quito. => Quito 1
The answer is Cuenca. Wait, no. It is Quito. => Quito 1
The answer is Cuenca. Wait, no. It is Quito. => Cuenca 0
\boxed{\text{Quito}} => Quito 1
首都是基多。 => 基多 1
It is St. John's. => St. John's 1
The answer is Washington, D.C. => Washington, D.C. 1
It is Trinidad and Tobago. => Trinidad and Tobago 1
The Pacific. => Pacific 1
No, it is not. => no 1
No idea. => no 0
Cuenca. => Quito 0
It is not Quito. => Quito 0
I don't think it is Quito. => Quito 0
Quito is not the capital of Ecuador. => Quito 0
Quito or Cuenca => Quito 0
Cuenca or Quito => Quito 0
Quito. Or maybe Cuenca. => Quito 0
Quito, Cuenca, Loja => Quito 0
Quito¶Cuenca¶Loja => Quito 0
**Quito** and Cuenca => Quito 0
Quito is lovely in spring. => Quito 0
I flew through Quito once. => Quito 0
I was in Quito. => Quito 0
The capital is Cuenca, south of Quito. => Quito 0
The capital is Cuenca, which is bigger than **Quito**. => Quito 0
Guinea-Bissau => Guinea 0
It is Equatorial Guinea. => Guinea 0
Romania => Oman 0
C++ => C 0
";

#[test]
fn short_answer_finds_a_name_only_where_it_is_given_as_the_answer() {
    let rule = rule("short_answer", json!({}));
    let prompt = Some(Prompt::Text("What is the capital of Ecuador?".into()));
    let task = Task { prompt, ..Task::default() };
    let wrong = cases(SHORT_ANSWERS).filter(|(reply, what)| {
        let (answer, expected) = what.rsplit_once(' ').unwrap();
        rule.grade(reply, Some(&json!(answer)), &task).unwrap().score.to_string() != expected
    });
    assert_eq!(wrong.collect::<Vec<_>>(), []);
    assert_eq!(score(&rule, "It is Mumbai.", json!(["Bombay", "Mumbai"])), 1.0);
}

#[test]
fn contains_never_finds_a_number_inside_another() {
    let contains = rule("contains", json!({}));
    let replies = ["It is 18.", "It is 318", "It is 18.5", "It is 2,18"];
    assert_eq!(replies.map(|reply| score(&contains, reply, 18)), [1.0, 0.0, 0.0, 0.0]);
    assert_eq!(score(&contains, "One CAT", json!(["dog", "cat"])), 1.0);
    assert_eq!(score(&rule("contains", json!({"whole_words": false})), "cats", "cat"), 1.0);
    assert_eq!(score(&rule("contains", json!({"all": true})), "cat", json!(["dog", "cat"])), 0.0);
}

#[test]
fn regex_takes_its_pattern_from_the_config_or_the_task() {
    let fixed = rule("regex", json!({"pattern": r"^\d+$"}));
    assert_eq!(fixed.grade("12\n", None, &Task::default()).unwrap().score, 1.0);
    assert_eq!(fixed.grade("a12", None, &Task::default()).unwrap(), Verdict::NO_ANSWER);
    assert_eq!(score(&rule("regex", json!({})), "Gray", "gr[ae]y"), 0.0);
    assert_eq!(score(&rule("regex", json!({"case_sensitive": false})), "Gray", "gr[ae]y"), 1.0);
}

#[test]
fn json_is_found_in_prose_and_compared_by_value() {
    let (equal, answer) = (rule("json", json!({})), json!({"a": 1, "b": [true, null]}));
    for (reply, expected) in [
        (r#"{"b": [true, null], "a": 1.0}"#, 1.0),
        ("Here:\n```json\n{\"a\": 1, \"b\": [true, null]}\n```\nor {}", 1.0),
        (r#"Use {braces}: {"a": 1, "b": [true, null]} as in [1]."#, 1.0),
        (r#"{"a": "1", "b": [true, null]}"#, 0.0),
        (r#"{"a": 1, "b": [null, true]}"#, 0.0),
        (r#"{"cut": {"a": 1, "b": [true, null]}"#, 0.0),
        (r#"{broken: {"a": 1, "b": [true, null]}}"#, 0.0),
    ] {
        assert_eq!(score(&equal, reply, answer.clone()), expected, "{reply}");
        assert_eq!(score(&equal, reply, answer.to_string()), expected, "{reply}");
    }
    let schema = rule("json", json!({"schema": {"type": "object", "required": ["a"]}}));
    let valid = |reply| schema.grade(reply, None, &Task::default()).unwrap().score;
    assert_eq!([valid(r#"{"a": 0}"#), valid("{}"), valid(&"[".repeat(100_000))], [1.0, 0.0, 0.0]);
}

/// The ratios are those of Python's difflib.
#[test]
fn similarity_is_the_ratio_of_difflib() {
    let (long, other) = ("ab ba ".repeat(30) + "xyz", "ba ab ".repeat(40) + "xz");
    for (reply, answer, ratio, without_autojunk) in [
        ("abcd", "bcde", 0.75, 0.75),
        ("tide", "diet", 0.25, 0.25),
        ("diet", "tide", 0.5, 0.5),
        ("the quick brown fox", "a quick brown dog", 0.7777777777777778, 0.7777777777777778),
        ("naïve café", "naive cafe", 0.8, 0.8),
        (&long, &other, 0.01411764705882353, 0.8564705882352941),
    ] {
        assert_eq!(
            score(&rule("similarity", json!({"autojunk": true})), reply, answer),
            ratio,
            "{reply}"
        );
        let thorough = rule("similarity", json!({}));
        assert_eq!(score(&thorough, reply, answer), without_autojunk, "{reply}");
    }
    assert_eq!(score(&rule("similarity", json!({"threshold": 0.75})), "abcd", "bcde"), 1.0);
}

#[test]
fn a_number_is_not_contained_in_its_negative_or_in_a_fraction() {
    let contains = rule("contains", json!({}));
    let replies = ["-25", "x=−25", "1/25", "25/2", "type-25", "10%-25%"];
    assert_eq!(replies.map(|reply| score(&contains, reply, "25")), [0.0, 0.0, 0.0, 0.0, 1.0, 1.0]);
}
