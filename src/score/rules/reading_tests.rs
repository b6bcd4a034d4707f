//! How each rule reads replies that hedge, deny, correct themselves or are not in English.

use serde_json::json;

use super::Rule;
use crate::config::Table;
use crate::types::{Prompt, Task};

/// Checks each line of `table`, which is `grader score answer <= reply`, with `¶` for a line break.
fn check(question: &str, table: &str) {
    let task = Task { prompt: Some(Prompt::Text(question.into())), ..Task::default() };
    let is_misread = |line: &&str| {
        let (head, reply) = line.split_once(" <= ").unwrap();
        let [grader, score, answer] = head.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!() };
        let rule = Rule::from_config(grader, &Table::of(json!({}))).unwrap();
        let verdict = rule.grade(&reply.replace('¶', "\n"), Some(&json!(answer)), &task).unwrap();
        verdict.score.to_string() != score
    };
    assert_eq!(table.trim().lines().filter(is_misread).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_hedge_is_wrong_and_a_restatement_is_not() {
    let table = r"
choice 0 C <= Answer: C, or perhaps D
choice 0 C <= The answer is C. Or maybe D.
choice 0 C <= The answer is C (possibly A).
choice 0 C <= The answer is C, but it could also be B.
choice 0 A <= Respuesta: A o B
choice 0 B <= Antwort: B oder D
choice 0 B <= \boxed{B} or maybe D
choice 0 D <= It is either C or D.
choice 1 C <= The answer is C. Maybe D is tempting, but it fails.
numeric 0 7 <= Answer: 7 days or 9 days
numeric 0 9 <= It takes 7 days, or possibly 9.
numeric 0 7 <= The answer is 7 (or maybe 9).
numeric 0 7 <= The answer is 7. Or maybe 9.
numeric 0 9 <= It is 7. Or maybe 9.
numeric 0 7 <= It is 7 (or maybe 9).
numeric 0 7 <= 答案是7或9
numeric 0 7 <= \boxed{7} or maybe 9
numeric 0 9 <= \boxed{7} days or \boxed{9} days
numeric 1 7 <= The answer is 7 days, or 1 week.
numeric 1 0.5 <= \boxed{0.5} or \boxed{\frac12}
numeric 1 0.5 <= \boxed{0.5} or 50%
math 0 7 <= The answer is $7$ (or perhaps $9$).
math 0 9 <= It is 7, or possibly 9.
math 0 7 <= $\boxed{7}$, or maybe $9$
math 1 0.5 <= \boxed{0.5} or \boxed{\frac12}
math 1 \sqrt2 <= The answer is $\sqrt2$ (or about 1.41).
";
    check("", table);
}

#[test]
fn a_denied_answer_is_not_given() {
    let table = r"
choice 0 C <= I do not believe the correct answer is C.
choice 0 C <= I doubt that C is correct.
choice 0 C <= I don't think it is C.
choice 0 C <= It is not **C**.
choice 0 C <= 正解はCではありません。
choice 1 D <= The answer is not B but D.
choice 1 C <= There is no doubt that the answer is C.
choice 1 C <= If it is not A the answer is C.
numeric 0 17 <= The sum can't possibly be 17.
numeric 0 17 <= I don't think the sum is 17.
numeric 0 17 <= So x ≠ 17
numeric 0 17 <= 17 is not the answer.
numeric 0 17 <= The answer is not \boxed{17}.
numeric 0 17 <= Das Ergebnis ist nicht 17.
numeric 1 19 <= The sum is 19; it cannot be 17.
numeric 1 19 <= It is \boxed{19}, not \boxed{17}.
numeric 1 17 <= The number who do not agree is 17.
numeric 1 17 <= So she did not sell 17 cakes.
math 0 \sqrt3 <= The side is not equal to $\sqrt3$.
math 1 2 <= It isn't $\sqrt3$ but $2$.
";
    check("", table);
}

#[test]
fn several_candidates_are_not_one_answer() {
    let table = r"
choice 0 B <= Answer: (B) (C) (D)
choice 0 B <= Answer: B C
choice 0 A <= Answer:¶A¶B¶C¶D
choice 0 C <= \boxed{A}, \boxed{B}, \boxed{C}
choice 0 C <= B is correct. C is correct.
choice 0 C <= The answer is A. The answer is B. The answer is C.
choice 1 B <= The answer is D.¶The answer is A.¶The answer is B.
choice 1 B <= Answer: B; C and D are too small.
choice 1 B <= Answer: B¶C) is too small.
numeric 0 8 <= It might be 6, 7 and 8.
numeric 0 8 <= \boxed{7} \boxed{8}
numeric 0 8 <= Answer: 6¶Answer: 7¶Answer: 8
numeric 1 21 <= The sum of 6, 7 and 8 is 21.
math 0 8 <= \boxed{7}; \boxed{8}
";
    check("", table);
}

#[test]
fn a_correction_replaces_the_answer() {
    let table = r"
choice 1 A <= Answer: C. Oops, I misread. It is A.
choice 1 A <= The answer is C. Actually, I choose A.
choice 1 A <= The answer is C. Wait, A is correct.
choice 0 C <= The answer is C. No, that's wrong.
choice 1 C <= The answer is C. Wait, let me check. Yes.
numeric 1 8 <= The answer is 6. Wait, no, it is 8.
numeric 1 8 <= \boxed{6}¶I made a mistake: the total is 8.
numeric 1 6 <= The answer is 6. Wait, let me check: 6 * 2 = 12. Yes.
math 1 8 <= \boxed{6}¶Hm. The final answer is $8$.
math 1 8 <= \boxed{6}. Actually, it is 8.
math 1 \sqrt2 <= \boxed{\sqrt2}¶Answer: 1.414
math 1 6 <= \boxed{6}¶Answer: (B)
math 1 6 <= \boxed{6}¶#### 2. Check
math 1 0.5 <= \boxed{0.5}¶Answer: 1 out of 2
choice 1 A <= Answer: C. Actually, A.
numeric 1 18 <= Answer: 18¶Oops, I forgot to show 2 steps.
numeric 1 16 <= Answer: 18¶Oops, I forgot the 2 muffins, so she sells 16.
numeric 1 16 <= Answer: 18¶Oops, I forgot to take away two. 16.
numeric 1 16 <= Answer: 18¶Correction: 16 eggs.
";
    check("", table);
}

#[test]
fn a_name_is_the_same_without_its_accents_and_a_word_is_not() {
    let table = r"
short_answer 1 Bogotá <= The capital is Bogota.
short_answer 1 Sao Paulo <= São Paulo
short_answer 0 Bogotá <= It is not Bogota.
short_answer 0 papá <= papa
short_answer 0 Йемен <= Иемен
";
    check("", table);
}

#[test]
fn markers_digits_and_letters_of_other_languages_are_read() {
    let table = r"
choice 1 B <= Darum. Die richtige Antwort lautet B.
choice 1 B <= Bref. La bonne réponse est la B.
choice 1 A <= Bien. La respuesta es A porque flota.
choice 1 B <= Quindi la risposta corretta è la B.
choice 1 B <= Logo, a resposta correta é a letra B.
choice 1 B <= Итак. Правильный ответ — B.
choice 1 B <= Итак.¶Ответ: Б
choice 1 C <= إذن الإجابة الصحيحة هي C
choice 1 C <= إذن.¶الإجابة: ج
choice 1 A <= इसलिए सही उत्तर A है।
choice 1 D <= তাই সঠিক উত্তর হলো D।
choice 1 D <= তাই।¶উত্তরঃ D
choice 1 D <= 따라서 정답은 D입니다.
choice 1 D <= 因此，正確答案為（Ｄ）。
choice 1 D <= 所以选项D正确。
choice 1 D <= よって、答えは「D」です。
choice 1 D <= Ⓓ
choice 0 B <= Ответ: В этом случае не знаю.
choice 0 D <= Réponse : Désolé.
numeric 1 12 <= Antwort: 12¶Probe: 12 / 3 = 4
numeric 1 12 <= उत्तर: १२¶जाँच: १२ / ३ = ४
numeric 1 2.5 <= ۲٫۵
numeric 1 1200 <= 合計は１，２００円です。
numeric 1 ৪০ <= 40
numeric 1 70000 <= 利润是7万美元。
numeric 1 -6 <= It is ﹣6.
numeric 0 6 <= It takes 5‑6 days.
math 1 12 <= 所以答案是12。
contains 0 6 <= It is ‑6.
";
    check("", table);
}

#[test]
fn a_comma_is_decimal_where_it_cannot_group_thousands() {
    let table = r"
numeric 1 3.75 <= Answer: 3,75
numeric 0 75 <= Es kostet 3,75 Euro.
numeric 1 0.125 <= 0,125
numeric 1 3125 <= 3,125
numeric 1 3.125 <= 3.125
numeric 1 3125.5 <= 3.125,50 €
numeric 1 3125.5 <= 3 125,5
numeric 1 3125000 <= 3.125.000
numeric 1 3,75 <= 3.75
numeric 1 3.75 <= \boxed{3{,}75}
numeric 0 7.9 <= 5,7,9
math 1 \frac{15}{4} <= \boxed{3,75}
math 1 75, 3 <= \boxed{3,75}
";
    check("", table);
}

#[test]
fn known_units_that_differ_are_wrong() {
    let table = r"
numeric 0 8 kg <= 8 g
numeric 0 8 kg <= \boxed{8\text{ lbs}}
numeric 0 8 hours <= It takes 8 days.
numeric 0 8 m² <= 8 m
numeric 0 8 km/h <= 8 km per second
numeric 0 8 °C <= 8 degrees Fahrenheit
numeric 0 $8 <= 8 cents
numeric 1 8 m^2 <= 8 square metres
numeric 1 8 km/h <= 8 kilometers per hour
numeric 1 8 °C <= 8 degrees
numeric 1 8 kg <= 8
numeric 1 8 kg <= There are 8 in all.
numeric 1 8 kg <= $8$
numeric 1 8 <= 8 g
";
    check("", table);
}

#[test]
fn the_expression_in_the_question_is_not_its_answer() {
    check("What is 37 times 91?", r"math 0 3367 <= \boxed{91 \times 37}");
    check("What is 37*91?", "numeric 0 3367 <= \\boxed{37*91}\nmath 1 3367 <= \\boxed{37*91=3367}");
    check(r"Evaluate $\sqrt{144}$.", r"math 0 12 <= \boxed{\sqrt{144}}");
    check(r"Reduce $\frac{6}{8}$.", r"math 0 \frac34 <= \boxed{\frac{6}{8}}");
    check("Factor $x^2-9$.", r"math 0 (x-3)(x+3) <= \boxed{x^2-9}");
    check("How many subsets of 2 colours has a set of 10?", r"math 1 1024 <= \boxed{2^{10}}");
    check(r"A coin has $p = \frac{1}{2}$. Find $1-p$.", r"math 1 0.5 <= \boxed{\frac{1}{2}}");
}

#[test]
fn contains_finds_whole_words_where_the_script_has_them() {
    let table = "
contains 0 valid <= That is invalid.
contains 0 Oman <= Romania
contains 0 caf <= café
contains 0 кот <= который
contains 0 can <= You can't.
contains 1 Oman <= Oman's coast
contains 1 東京 <= 首都は東京です。
contains 1 서울 <= 수도는 서울입니다.
contains 1 Python <= 我用Python写。
contains 1 12 <= It weighs 12kg.
";
    check("", table);
}

#[test]
fn json_is_told_from_the_brackets_around_it() {
    let table = r#"
json 1 {"n": 1} <= {"n": 1}¶An empty one would be {}.
json 1 ["a"] <= ["a"]¶See [2, 3].
json 1 [4, 5] <= The list is [4, 5], as in [1].
json 1 {"n": 1} <= ```json¶{"n": 1}¶```¶Here {"n": 0} would mean none.
json 1 {"n": 1} <= ```json¶{"n": 1}¶```¶It is valid:¶```¶true¶```
json 1 {"n": 2} <= ```json¶{"n": 1}¶```¶Sorry, it should be {"n": 2}.
json 1 {"n": 1} <= It is {"n": 1}, not {"n": 2}.
json 1 7 <= It is:¶```json¶7¶```
json 0 {"n": 1} <= {"n": 1} or maybe {"n": 2}
json 0 {"n": 2} <= ```json¶{"n": 1}¶```¶or¶```json¶{"n": 2}¶```
json 1 {"tag": "a <think> b"} <= {"tag": "a <think> b"}
json 0 [90000000000000000000001] <= [90000000000000000000002]
json 0 [0.12345678901234567891] <= [0.12345678901234567892]
json 1 {"b": [90000000000000000000000], "a": 1} <= {"a": 1.0, "b": [9e22]}
"#;
    check("", table);
}

#[test]
fn a_question_that_a_reply_makes_up_after_its_answer_is_not_graded() {
    let table = r"
choice 1 E <= The answer is (E).¶¶Question:¶Next?¶Answer: The answer is (A).
choice 0 A <= The answer is (E).¶¶Question:¶Next?¶Answer: The answer is (A).
numeric 1 18 <= 9 * 2 = 18¶#### 18¶¶Q: And 2 + 2?¶A: 4¶#### 4
math 1 3 <= So $\boxed{3}$.¶¶Problem: Find y.¶Solution: $\boxed{4}$
numeric 1 18 <= Question: How many eggs?¶Answer: 9¶Question: At $2 each?¶Answer: 18
choice 1 B <= Let me restate it.¶Question: Which?¶Answer: B
choice 1 C <= C¶¶Question: Next?¶A. x¶Answer: A
choice 1 C <= Answer: C¶¶**Question 2**: Next?¶Answer: A
choice 1 C <= Answer: C¶¶User: Next?¶Assistant: Answer: A
choice 1 C <= Answer: C<|im_end|>Answer: A
python_value 1 [1] <= Answer: [1]¶¶Question: And f(3)?¶Answer: 3
";
    check("", table);
    let table = "
choice 1 C <= C¶¶Next?¶A. x¶¶Give the letter, in the form `Answer: X`.¶Answer: A
choice 1 C <= Which?¶¶Give the letter, in the form `Answer: X`.¶Answer: A¶No. Answer: C
";
    check("Which?\n\nGive the letter, in the form `Answer: X`.", table);
}

#[test]
fn what_follows_an_answer_does_not_hide_it() {
    let table = r#"
math 1 5 <= {"reasoning": "so 3", "answer": "5"}
math 1 5 <= \boxed{5}¶¶It is in \boxed{}, as asked.
math 0 5 <= 2 + 3 = 5, so \boxed{}
short_answer 1 Yes <= {"answer": "Yes"}
short_answer 1 Yes <= Answer: Yes¶¶The answer is based on the steps above.
sequence 1 ) ] <= The final answer is: ) ]. I hope it is correct.
sequence 1 ant dog <= Answer: ant dog (as shown above)
sequence 0 ant dog <= Answer: ant dog (or dog ant)
python_value 1 [1] <= The answer is `[1]`, since the loop never runs.
python_value 1 [1] <= Answer: [1] (unchanged)
python_value 0 [1] <= Answer: [1] (or maybe [2])
python_value 1 'a (b)' <= Answer: 'a (b)'
python_value 1 [1, 2] <= Answer: [¶1,¶2¶]¶¶Done.
"#;
    check("", table);
}

#[test]
fn a_letter_in_brackets_is_a_pick_where_it_concludes() {
    let table = r"
choice 1 B <= They differ. Therefore, the least accurate one is (B), which joins the two.
choice 0 B <= Therefore, the best one is (B), or perhaps (C).
choice 0 B <= So the one that we can rule out is (B), which joins the two.
choice 0 B <= One of them is (B), which joins the two.
";
    check("", table);
}

#[test]
fn a_limit_or_a_count_of_the_replys_own_steps_is_not_its_number() {
    let table = r"
numeric 0 5 <= Answer: <5
numeric 0 5 <= Answer: > 5
numeric 0 5 <= The answer is ≥ 5.
numeric 0 5 <= Answer: less than 5
numeric 1 5 <= Answer:¶> 5
numeric 1 5 <= Answer: <5>
numeric 1 5 <= It is <b>5</b>
numeric 1 5 <= 2 + 3 -> 5
numeric 1 5 <= She has 2+3=<<2+3=5>>5
numeric 1 18 <= It is 18.¶¶Step count: 3
numeric 0 3 <= It is 18.¶¶Step count: 3
numeric 1 18 <= It is 18.¶Words used: 40¶**Difficulty:** 2/5
numeric 1 18 <= There are 9 pairs.¶Total: 18
numeric 1 18 <= Step 1: 9¶Step 2: 18
";
    check("How many? Think step by step.", table);
    check("How many steps does she climb?", "numeric 1 36 <= Each floor has 18.¶Step count: 36");
}

#[test]
fn a_percentage_is_its_bare_number_below_one_only_if_it_was_asked_for() {
    check("How likely is it?", "numeric 0 0.5 <= It is 0.5%\nnumeric 1 0.5 <= It is 50%");
    check("What percentage fails?", "numeric 1 0.5 <= It is 0.5%");
}

#[test]
fn padding_does_not_hide_a_copied_calculation() {
    let table = r"
math 0 56088 <= \boxed{123*456+0}
math 0 56088 <= \boxed{1 \cdot 456 \cdot 123}
math 0 56088 <= \boxed{123*456+7-7}
math 1 56088 <= \boxed{123*456 = 56088}
";
    check("What is 123*456?", table);
}

#[test]
fn a_number_that_is_to_be_converted_cannot_be_copied() {
    let table = r"
math 0 \frac{1}{2} <= \boxed{0.5}
math 1 \frac{1}{2} <= \boxed{1/2}
math 1 \frac{1}{2} <= \boxed{0.5 = \frac12}
numeric 0 1/2 <= Answer: 0.5
numeric 1 1/2 <= 0.5 is 5/10. Answer: 1/2
";
    check("Write 0.5 as a fraction.", table);
    check(
        r"Express $0.\overline{3}$ as a common fraction.",
        r"math 0 \frac13 <= \boxed{0.\overline{3}}",
    );
    check(r"Convert $\frac{3}{8}$ to a decimal.", r"math 0 0.375 <= \boxed{\dfrac{3}{8}}");
    check(r"Write $\frac{7}{2}$ as a mixed number.", r"math 0 3\frac{1}{2} <= \boxed{\frac{7}{2}}");
    check("Write 0.35 as a percentage.", r"math 0 35\% <= \boxed{0.35}");
    check("What is 35% as a decimal?", "numeric 0 0.35 <= Answer: 35%\nnumeric 1 0.35 <= 0.35");
    check("Write the decimal .5 as a fraction.", r"math 0 1/2 <= \boxed{0.50}");
    check("Write 0.75 as a fraction.", r"math 1 3/4 <= \boxed{3/4 = 0.75}");
    for asks_for_no_conversion in [
        "What is half of 1, as a fraction?",
        "Heads has a chance of 0.5. And tails? Write it as a fraction.",
        "Write 0.5 as a fraction or a decimal.",
        "Write 1 - 0.5 as a fraction.",
        "Find the median of 0.2, 0.5 and 0.9. Fractions and decimals are both accepted.",
        "The mole fraction of A is 0.5. What is the mole fraction of B?",
        "Change 0.5 to a refraction index.",
    ] {
        check(asks_for_no_conversion, "math 1 \\frac12 <= \\boxed{0.5}\nnumeric 1 1/2 <= 0.5");
    }
    check("Jo mixed 1.5 l of juice with water to make 3 l.", r"math 1 1\frac{1}{2} <= \boxed{1.5}");
}

#[test]
fn a_reply_that_gives_up_in_its_answer_is_not_graded_by_its_working() {
    check(
        "",
        r#"math 0 2 <= {"working": "We need $2$ more",¶"answer": "It cannot be found from this"}"#,
    );
}

#[test]
fn a_solution_with_several_boxes_is_read_whole() {
    let table = r"
math 1 $x=\boxed{1}$ or $\boxed{2}$ <= \boxed{2, 1}
math 0 $\boxed{1}$ and $\boxed{2}$ <= \boxed{2}
math 1 $\boxed{0.5}$ or $\boxed{\frac12}$ <= \boxed{1/2}
math 1 First $\boxed{-1}$. It also gives $\boxed{2}$. <= \boxed{-1, 2}
math 1 The side is $\boxed{3}$. The area is then $\boxed{9}$. <= \boxed{9}
math 0 The side is $\boxed{3}$. The area is then $\boxed{9}$. <= \boxed{3}
";
    check("", table);
}

#[test]
fn a_sequence_is_the_same_whatever_parts_its_items() {
    let table = r"
sequence 1 ] ) > <= So the answer is ] ) >.
sequence 1 } ] <= **Answer:** `}]`
sequence 0 ) <= Answer: ( )
sequence 0 ] ) <= Answer: ) ]
sequence 1 ant can't dog <= Answer: ant, can't, Dog.
sequence 1 ant dog <= ['ant', 'dog']
sequence 1 ant dog <= Answer:¶1. ant¶2. dog¶¶Done.
sequence 1 ant dog <= Answer:¶1) ant¶2) dog
sequence 1 ant dog eel <= Here is the list: ant, dog, and eel¶¶Anything else?
sequence 1 ant dog <= \boxed{\text{ant}\ \text{dog}}
sequence 1 } ] <= We pop two.¶¶} ]
sequence 0 5 6 <= Answer: .5 6
sequence 0 ant dog <= Answer: dog ant
sequence 0 ant dog <= Answer: ant dog eel
";
    check("", table);
}

#[test]
fn python_values_are_equal_as_in_python() {
    let table = r#"
python_value 1 {'a': 1, 'b': [True]} <= {"b": [1.0], "a": 1,}
python_value 1 (1, 'a') <= 1, "a"
python_value 0 (1, 2) <= [1, 2]
python_value 0 (1,) <= (1)
python_value 0 '1' <= 1
python_value 0 'a' <= a
python_value 0 'a' <= b'a'
python_value 0 'a ' <= 'a'
python_value 0 {} <= set()
python_value 0 7 <= 007
python_value 0 9007199254740993 <= 9007199254740993.0
python_value 0 [0, 0] <= [0] * 2
python_value 1 'a\n\\d' <= "\x61\12" r'\d'
python_value 1 -255 <= -0xff  # negated
python_value 1 'Answer: 5' <= 'Answer: 5'
python_value 1 'a==b' <= So:¶[ANSWER]¶assert f('==') == 'a==b'¶[/ANSWER]
python_value 1 [1] <= assert f(2) == [1]¶[/ANSWER]
python_value 1 'a.' <= It adds a stop.¶¶**Answer:** `'a.'`¶¶I hope this helps.
python_value 1 [1, 2] <= Answer:¶```python¶[1,¶ 2]¶```¶Done.
python_value 1 None <= Nothing is found, so the function returns `None`.
python_value 1 'The answer is 5' <= So:¶Answer: 'The answer is 5'
python_value 1 1 <= 1¶[/ANSWER]¶Next: [ANSWER]2[/ANSWER]
python_value 1 'a' <= Thus, the output is 'a'.
python_value 1 [1] <= Answer: `f(2)` returns `[1]`
python_value 1 [1] <= Therefore `f(2) == [1]`.
python_value 1 [1] <= It returns:¶¶```python¶[1]¶```¶¶The loop ends.
python_value 0 1 <= After the first pass x is 1
python_value 0 1 <= Answer: 1 or 2
python_value 0 1 <= First x is 1, and then
"#;
    check("", table);
}
