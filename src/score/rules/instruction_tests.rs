//! Each of IFEval's instructions, on a reply that follows it and one that nearly does.

use serde_json::{Value, json};

use super::Rule;
use crate::config::Table;
use crate::types::Task;

fn grade(options: Value, ids: Value, kwargs: Value, reply: &str) -> Result<f64, String> {
    let row = [("kwargs".to_owned(), kwargs)].into_iter().collect();
    let rule = Rule::from_config("ifeval", &Table::of(options)).unwrap();
    let verdict = rule.grade(reply, Some(&ids), &Task { row, ..Task::default() });
    verdict.map(|it| it.score).map_err(|why| why.to_string())
}

/// An id, its arguments, a reply that passes and one that fails, with `¶` for a line break.
const CASES: &str = r#"
keywords:existence | {"keywords": ["Cat", "sun"]} | Sunny CATS | Sunny dogs
keywords:forbidden_words | {"forbidden_words": ["cat"]} | Cats scatter | A CAT.
keywords:frequency | {"keyword": "ab ", "relation": "at least", "frequency": 2.0} | abAB | aba
keywords:letter_frequency | {"letter": "!", "let_relation": "less than", "let_frequency": 2} | Hi! | Hi!!
language:response_language | {"language": "de"} | Das ist ein Haus. | That is the house.
language:response_language | {"language": "mr"} | हे घर आहे आणि ते मोठे आहे. | यह घर है और बड़ा है।
language:response_language | {"language": "ko"} | 이것은 AI 집입니다. | A house: 집
length_constraints:number_sentences | {"relation": "less than", "num_sentences": 3} | Dr. J. Roe paid 3.5... in the U.S. today. Fine! | "Go." Why? **So.**
length_constraints:number_words | {"relation": "at least", "num_words": 3} | It's so | Two - words
length_constraints:number_paragraphs | {"num_paragraphs": 2} | ***¶a¶***¶b | a¶***¶***¶b
length_constraints:nth_paragraph_first_word | {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"} | a¶¶"So, b | a¶¶Some b
detectable_content:number_placeholders | {"num_placeholders": 2} | [a] [b] | [a] [b¶]
detectable_content:postscript | {"postscript_marker": "P.P.S"} | Hi¶p. p. s. b | Hi¶P.S. b
detectable_format:number_bullet_lists | {"num_bullets": 2} | **Title**¶* a¶ - b | * a¶* b¶* c
detectable_format:constrained_response | {} | Well. My answer is no. | my answer is no
detectable_format:number_highlighted_sections | {"num_highlights": 2} | *a* **b** | *a* * *
detectable_format:multiple_sections | {"section_spliter": "Part", "num_sections": 2} | Part 1¶Part2 | Part 1¶PART 2
detectable_format:json_format | {"unused": null} | ```json¶[1]¶``` | It is [1]
detectable_format:title | {} | <<A>>¶b | << >>¶b
combination:two_responses | {} | a¶******¶b | a¶******¶a
combination:repeat_prompt | {"prompt_to_repeat": "Say hi."} | say hi. Hi | Sure. Say hi.
startend:end_checker | {"end_phrase": "Any more?"} | "Done. any more?" | Any more? Bye
startend:quotation | {} | "a" | "
change_case:capital_word_frequency | {"capital_relation": "at least", "capital_frequency": 2} | I am OK | U.S. Army
change_case:english_capital | {} | ADA, BEN | DAS IST EIN HAUS
change_case:english_lowercase | {} | it is so | it is So
punctuation:no_comma | {} | a; b | a, b
"#;

#[test]
fn each_instruction_tells_following_from_failing() {
    for line in CASES.trim().replace('¶', "\\n").lines() {
        let cells: Vec<_> = line.split(" | ").map(|cell| cell.replace("\\n", "\n")).collect();
        let kwargs: Value = serde_json::from_str(&cells[1]).unwrap();
        let scores = [cells[2].as_str(), cells[3].as_str(), " "]
            .map(|reply| grade(json!({}), json!([cells[0]]), json!([kwargs]), reply).unwrap());
        assert_eq!(scores, [1.0, 0.0, 0.0], "{line}");
    }
}

#[test]
fn loosely_each_instruction_may_leave_out_an_outer_line_or_the_asterisks() {
    let ids = json!(["punctuation:no_comma", "startend:quotation", "detectable_format:title"]);
    let score = |options| grade(options, ids.clone(), json!([{}, {}, {}]), "So, <<T>>\n**\"a\"**");
    assert_eq!(score(json!({})), Ok(0.0));
    assert_eq!(score(json!({"loose": true})), Ok(1.0));
    assert_eq!(score(json!({"count": "followed"})), Ok(1.0));
    assert_eq!(score(json!({"count": "given"})), Ok(3.0));
}

#[test]
fn an_instruction_that_cannot_be_checked_is_refused() {
    for (id, kwargs, reason) in [
        ("keywords:rhyme", json!([{}]), "not one of IFEval's 25"),
        ("keywords:existence", json!([{"keywords": null}]), "a list of words as `keywords`"),
        ("language:response_language", json!([{"language": "tlh"}]), "only the languages en, de"),
        ("punctuation:no_comma", json!([]), "for each instruction"),
    ] {
        let error = grade(json!({}), json!([id]), kwargs, "").unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}
