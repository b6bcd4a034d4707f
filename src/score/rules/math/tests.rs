use num_bigint::BigInt;
use proptest::prelude::*;

use super::*;
use crate::score::rules::tests::seeded;

const EXACT: Math = Math { tolerance: None };

/// Each line holds spellings of one answer, separated by ` ;; `.
const SAME: &str = r"
\frac{3}{4} ;; \dfrac34 ;; 0.75 ;; .750 ;; 6/8 ;; \tfrac 3{4} ;; ¾ ;; 75\% ;; 3 \div 4 ;; 3:4
-\frac{7}{2} ;; \frac{-7}{2} ;; \frac{7}{-2} ;; -3\frac12 ;; -3 1/2 ;; −3.5 ;; -3\frac{1}{2}
\frac{1}{6} ;; 0.1\overline{6} ;; .1\overline6 ;; 6^{-1} ;; \frac{1}{3!}
32400 ;; 32,400 ;; 32,\!400 ;; 32{,}400 ;; 32\,400 ;; \$32,400.00 ;; 3.24\times10^4 ;; 3.24e4 ;; 180²
2500000 ;; 2.5 \text{ million} ;; 2,500,000 ;; 2 500 000 ;; 2500000 \text{ (people)}
3\sqrt{2} ;; \sqrt{18} ;; 3\sqrt2 ;; \frac{6}{\sqrt2} ;; sqrt(18) ;; 3√2 ;; 18^{1/2} ;; \sqrt[4]{324}
\sqrt2+1 ;; \frac{1}{\sqrt{2}-1} ;; \sqrt{3+2\sqrt2} ;; |{-1}-\sqrt2|
-2 ;; \sqrt[3]{-8} ;; 2i^2 ;; \log_2 \frac14 ;; \lfloor -1.5 \rfloor ;; -\sec 60^\circ
\frac{\pi}{3} ;; \frac13\pi ;; pi/3 ;; π/3 ;; \arccos\frac12 ;; \tan^{-1}(\sqrt3) ;; 60^\circ
45 ;; 45^\circ ;; 45^{\circ} ;; 45° ;; 45 \text{ degrees} ;; \binom{10}{2} ;; {10 \choose 2} ;; {90 \over 2} ;; \textbf{(B) } 45 ;; \lceil 14.2\pi \rceil ;; 045
x^2-x-6 ;; (x-3)(x+2) ;; -6 - x + x^{2} ;; \left(x-\frac12\right)^2 - \frac{25}{4} ;; x**2 - x - 6
\frac{2x}{x^2-1} ;; \frac{1}{x-1}+\frac{1}{x+1}
2abc ;; 2cba ;; 2 \cdot a \cdot b \cdot c
x^{3/2} ;; x\sqrt{x} ;; \sqrt{x^3}
|x| ;; \sqrt{x^2} ;; \left| -x \right|
2^{n+1} ;; 2\cdot2^n ;; \frac{4^n}{2^{n-1}}
\sin 2x ;; 2\sin x\cos x ;; \sin(2x)
1 ;; \sin^2\theta+\cos^2\theta ;; \ln e ;; \tan\frac{\pi}{4} ;; 0! ;; i^{2024}
\cot x ;; \frac{\cos x}{\sin x} ;; \frac{1}{\tan x}
\cos 20^\circ ;; \sin 70^\circ ;; \cos\frac{\pi}{9}
3\ln2 ;; \ln 8 ;; \ln(24)-\ln(3) ;; 6\ln\sqrt2
1+i ;; i+1 ;; \frac{2}{1-i} ;; \sqrt2e^{i\pi/4} ;; 1+\sqrt{-1} ;; 1 + \mathrm{i}
2e-1 ;; -1+2e
7 ;; x=7 ;; x = \frac{14}{2} = 7 ;; 7. ;; \mathbf{7} ;; \text{7} ;; 7\text{ cm} ;; \{7\} ;; 3+4=7
12 ;; 12 \text{ square inches} ;; 12\,\text{in}^2 ;; 12\mbox{ inches}^2 ;; 12 sq in
2m ;; 2 m
9 ;; 9 m ;; 9 m/s ;; 9\text{ m/s} ;; 9 \frac{\text{m}}{\text{s}} ;; 9 \text{ meters per second}
5 ;; 5th ;; 5^{\text{th}} ;; 5^\text{th}
\frac{1}{3} ;; \frac13 \approx 0.33 ;; 33\frac13\% ;; p = \frac13 \approx 0.333
341_5 ;; 341_{5} ;; 341 ;; (341)_5
1A_{16} ;; 1A_16
\text{Monday} ;; monday ;; \textbf{MONDAY}
\text{(D)} ;; D ;; (D) ;; \textbf{D}
\text{4:30 p.m.} ;; 4:30 PM ;; 4:30\text{ pm}
\emptyset ;; \{\} ;; \varnothing ;; \text{no solution}
(2,-1) ;; \left( 2, -1 \right) ;; (x,y)=(2,-1) ;; y=-1, x=2 ;; (\frac42,-1)
(2,-1) ;; \begin{pmatrix} 2 \\ -1 \end{pmatrix} ;; \langle 2,-1\rangle
(1,234) ;; (1, 234)
-3,5 ;; 5, -3 ;; \{5,-3\} ;; x=5 \text{ or } x=-3 ;; 1\pm4 ;; x_1 = 5, x_2 = -3 ;; -3 \text{ and } 5
\frac{1\pm\sqrt5}{2} ;; \frac{1-\sqrt5}{2}, \frac12+\frac{\sqrt5}{2}
[-2,7) ;; x\in[-2,7) ;; -2\le x<7 ;; 7>x\geq-2 ;; \{x \mid -2 \le x < 7\}
(-\infty,0)\cup[4,\infty) ;; [4,+\infty)\cup(-\infty,0) ;; x<0\text{ or }x\ge4 ;; (-inf, 0) U [4, inf)
\mathbb{R} ;; (-\infty,\infty) ;; \text{all real numbers}
y=2x+3 ;; 2x-y+3=0 ;; 2y=4x+6 ;; y-3=2x
2x+3 ;; f(x)=3+2x
x+y<1 ;; 2>2y+2x
\begin{pmatrix}1&1/2\\0&2\end{pmatrix} ;; \frac12\begin{bmatrix}2&1\\0&4\\\end{bmatrix} ;; \left[\begin{array}{cc}1&0.5\\0&2\end{array}\right]
2^{2005} ;; 2\cdot4^{1002}
9^{9^{9^9}} ;; 9^{9^{9^{9}}} ;; \left(9^{9^{9^9}}\right)
";

/// Each line holds answers of which no two are the same.
const DIFFERENT: &str = r"
\frac13 ;; 0.33 ;; 0.3333333333333333333 ;; -\frac13 ;; 3 ;; 13
\pi ;; 3.14159265358979323846 ;; \frac{22}{7}
10^{-40} ;; 10^{-41} ;; 0
2\frac12 ;; 1 ;; \frac{21}{2} ;; 2 ;; 2 5
\sqrt2+\sqrt3 ;; \sqrt5 ;; \sqrt6
x ;; \sqrt{x^2} ;; X ;; y ;; x_1 ;; x_2 ;; -x
\sqrt{-4} ;; 2 ;; -2 ;; -2i
-3^2 ;; (-3)^2
(1,2) ;; (2,1) ;; [1,2] ;; (1,2] ;; [1,2) ;; \{1,2\} ;; (1,2,0) ;; 12
1,2 ;; 1 ;; 2 ;; 1,2,3 ;; 1,1,2
x=1,y=2 ;; x=2,y=1
x=1,y=2 ;; 2,1
x=4 ;; y=4 ;; x=-4 ;; x<4 ;; x\le4 ;; x>4 ;; x\ne4 ;; x^2=16
4 ;; 2x+1=4 ;; x^2=4 ;; \pm4 ;; 4x ;; 4\text{ or more} ;; 4\text{ million} ;; 1+1=4 ;; 4! ;; 4\pi ;; 4 squared
x+y<1 ;; x+y>1 ;; x+y\le1 ;; x+y=1
1=2 ;; 3=5
5\text{ cm} ;; 5\text{ m} ;; 5\text{ cm}^2 ;; 5\%
50\% ;; 0.5\% ;; 5
12_3 ;; 12_4 ;; 5
\text{east} ;; \text{seat} ;; teas ;; \text{not east}
ABC ;; ACB
4:30\text{ a.m.} ;; 4:30\text{ p.m.} ;; 2:15\text{ p.m.}
\infty ;; -\infty ;; \frac10 ;; \frac20 ;; 0 ;; \frac00 ;; 1
\sin x ;; \cos x ;; \sin^2x ;; \sin x^2 ;; \arcsin x ;; \sinh x
\ln2 ;; \log2 ;; \log_32
\begin{pmatrix}1&2\\3&4\end{pmatrix} ;; \begin{pmatrix}1&3\\2&4\end{pmatrix} ;; \begin{vmatrix}1&2\\3&4\end{vmatrix} ;; (1,2,3,4)
9^{9^{9^9}} ;; 9^{9^{9^8}} ;; (10^{9})! ;; (x+y+z)^{500}
";

fn wrong_pairs(table: &str, expected: bool) -> Vec<(&str, &str)> {
    let mut wrong = Vec::new();
    for line in table.lines() {
        let answers: Vec<_> = line.split(" ;; ").collect();
        // Two respellings, such as `75\%` and `3:4`, are the same only by way of the first.
        for (at, a) in answers.iter().enumerate().take(if expected { 1 } else { usize::MAX }) {
            let pairs = answers[at + 1..].iter().flat_map(|b| [(*a, *b), (*b, *a)]);
            wrong.extend(pairs.filter(|(a, b)| EXACT.is_same(a, b) != expected));
        }
    }
    wrong
}

#[test]
fn spellings_of_one_answer_are_the_same() {
    assert_eq!(wrong_pairs(SAME, true), []);
}

#[test]
fn different_answers_are_never_the_same() {
    assert_eq!(wrong_pairs(DIFFERENT, false), []);
}

#[test]
fn a_reply_may_name_its_answer_by_a_formula_but_may_not_drop_one() {
    assert!(EXACT.is_same("m+n=37", "37"));
    assert!(!EXACT.is_same("37", "m+n=37"));
}

#[test]
fn a_tolerance_applies_to_irrational_constants() {
    let math = Math { tolerance: Some(algebra::ratio(1, 1000)) };
    assert!(math.is_same("(3.142, 1.414)", r"(\pi, \sqrt2)"));
    assert!(!math.is_same("3.1", r"\pi"));
}

#[test]
fn the_answer_is_found_in_prose() {
    for (reply, found) in [
        (r"First \boxed{1}, but on reflection \boxed{2}. That took 3 steps.", Some("2")),
        (r"The roots are $\boxed{1}$ and $\boxed{-2}$.", Some("1, -2")),
        (r"Not \boxed{1}: it is \boxed{\sqrt{", None),
        (r"The answer is $\frac{1}{2}$ because $2x = 1$.", Some(r"$\frac{1}{2}$")),
        ("The final answer is:\n\\[\nx + 1\n\\]\nTry 2 more!", Some("\\[\nx + 1\n\\]")),
        ("**Answer:** 2 + 3i (in standard form)", Some("2 + 3i")),
        ("The answer is 42 (6 times 7).", Some("42")),
        ("Answer: the area is 9 pi square units", Some("9 pi")),
        ("The answer is 5 or 6.", Some("5 or 6")),
        ("We checked 3 cases. The answer is Evelyn.", Some("Evelyn")),
        ("Expanding gives x^2 + 1.", Some("x^2 + 1")),
        ("She has 3 apples + 4 = 7. This answer is reasonable.", Some("7")),
        ("It costs $5 and then $6 more, so $11, not $12.", Some("$11")),
        ("So the value of x is 4, which is what x must be.", Some("4")),
        ("east", Some("east")),
        ("ab + c", Some("ab + c")),
        ("The answer is 5 km.", Some("5 km")),
        ("Answer: We start from $n = 2$.\nDoubling gives $2n = 4$, so it is $4$.", Some("$4$")),
        ("I am sorry, but I cannot solve this one.", None),
    ] {
        assert_eq!(locate::answer(reply, false).as_deref(), found, "{reply}");
    }
    assert_eq!(locate::answer("So we get $4$.", true), None);
}

#[test]
fn nesting_and_size_are_bounded() {
    for piece in [
        "(", "{", "2^", r"\sqrt", r"\frac1", r"\sin", "-", r"\{\pm", r"1\frac{", "|", "x≈", "1,",
        "(x+y)", r"\text{",
    ] {
        let text = piece.repeat(MAX_LENGTH / piece.len() - 1) + "7";
        assert!(!EXACT.is_same(&text, "3"), "{piece}");
    }
}

/// An expression in LaTeX, with its value where `x` is 7/3.
fn expression() -> impl Strategy<Value = (String, BigRational)> {
    let number = (0..40).prop_map(|it| (format!("{it}"), algebra::ratio(it, 1)));
    let leaf = prop_oneof![number, Just(("x".to_owned(), algebra::ratio(7, 3)))];
    leaf.prop_recursive(4, 24, 2, |inner| {
        (inner.clone(), inner, 0..6).prop_map(|((a, x), (b, y), form)| match form {
            0 => (format!(r"{a} - \left({b}\right)"), x - y),
            1 => (format!(r"({a}) \cdot ({b})"), x * y),
            2 => (format!("({a})({b})"), x * y),
            3 => (format!("({a})^{{2}}"), &x * &x),
            4 if *y.numer() != BigInt::ZERO => (format!(r"\dfrac{{{a}}}{{{b}}}"), x / y),
            _ => (format!("{a} + {b}"), x + y),
        })
    })
}

#[test]
fn any_expression_equals_its_value_and_no_neighbour() {
    let test = |(text, value): (String, BigRational)| {
        let constant = text.replace('x', "(7/3)");
        prop_assert!(EXACT.is_same(&constant, &value.to_string()));
        let nudged = format!("{value} + 10^{{-30}}");
        prop_assert!(!EXACT.is_same(&constant, &nudged));
        let (doubled, shifted) = (format!("({text}) + ({text})"), format!("2({text}) + x"));
        prop_assert!(EXACT.is_same(&doubled, &shifted[..shifted.len() - " + x".len()]));
        prop_assert!(!EXACT.is_same(&doubled, &shifted));
        Ok(())
    };
    seeded(200).run(&expression(), test).unwrap();
}

#[test]
fn any_run_of_pieces_is_read_without_a_panic() {
    let pieces: Vec<_> = SAME.split_inclusive(|c: char| !c.is_alphabetic() && c != '\\').collect();
    let text = || {
        prop::collection::vec(prop::sample::select(pieces.clone()), 1..12)
            .prop_map(|it| it.concat())
    };
    let test = |(a, b): (String, String)| {
        prop_assert!(!EXACT.is_same(&a, "w") && !EXACT.is_same("w", &b));
        let verdict = EXACT.grade(&a, false, &[b.as_str().into()], "");
        prop_assert_eq!(verdict.is_err(), token::tokens(&b).is_empty());
        Ok(())
    };
    seeded(3000).run(&(text(), text()), test).unwrap();
}
