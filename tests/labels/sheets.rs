//! The sheet on its way to a spreadsheet and back.

use serde_json::json;

use super::{checked, rows, run_of};
use crate::import::episode;
use crate::support::{MockModel, Project, Reply};

fn ids(project: &Project) -> Vec<String> {
    project.run("review").ok();
    rows(project, "sheet.csv").into_iter().map(|row| row["episode_id"].clone()).collect()
}

#[test]
fn the_sheet_has_what_a_person_needs_and_nothing_of_the_grader() {
    let project = Project::with_sums(1);
    let model = MockModel::start(|request| match request.model() {
        "judge" => Reply::text("Plainly so.\nVerdict: yes"),
        _ => Reply::text(format!("=1+1 {} end", "long ".repeat(10_000))),
    });
    let judge = "--env.taskset.task.metrics.reference";
    let judge = format!("{judge}.type reference {judge}.model judge");
    project.run(format!("eval sums.jsonl -m m --base-url {} {judge}", model.url())).ok();
    project.run("review").ok().prints("rollbook label sheet.csv");
    let sheet = project.read("sheet.csv");
    let header = "\u{feff}place,episode_id,prompt,reference_text,reply,correct,reference,note\n";
    assert!(sheet.starts_with(header) && sheet.ends_with("end\",,,\n"), "{}", &sheet[..200]);
    assert!(!sheet.contains("Plainly"));
    let reply = &rows(&project, "sheet.csv")[0]["reply"];
    assert!(reply.starts_with("'=1+1") && reply.len() <= 32_767);

    project.write("sheet.csv", sheet.replace("end\",,,", "end\",0,No,Rambles"));
    project.run("label sheet.csv").ok();
    let stored = project.rows("SELECT name, value, note FROM labels ORDER BY name");
    assert_eq!(stored, json!([["correct", 0.0, "Rambles"], ["reference", 0.0, "Rambles"]]));
    assert_eq!(project.run("show --json").ok().json()["labels"]["reference"]["agreement"], 0.0);
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved_and_twice_is_once() {
    let project = run_of(3);
    let [a, b, c] = &ids(&project)[..] else { panic!() };
    for (saved, added) in [
        (format!("episode_id,correct\n{a},1\n{b},0\n{c},0.5\n"), 3),
        (
            format!(
                "\u{feff}Correct;mine;Episode ID\r\nTRUE;x;{a}\r\n;;\r\nfail;;{b}\r\n0,5;;{c}\r\n"
            ),
            0,
        ),
        (
            format!(
                "My labels\t\n\nepisode_id\tcorrect\n{c}\t50%\n{a}\t yes \n{b}\tN\n{a}\tpass\n"
            ),
            0,
        ),
    ] {
        project.write("saved.csv", saved);
        assert_eq!(project.run("label saved.csv --json").ok().json()["added"], added);
    }
    assert_eq!(
        project.rows("SELECT count(*), sum(value), sum(sampled) FROM labels"),
        json!([[3, 1.5, 3]])
    );
}

#[test]
fn a_bad_cell_is_named_and_nothing_is_stored() {
    let project = run_of(2);
    let [a, b] = &ids(&project)[..] else { panic!() };
    for (last, problem) in [
        (
            format!("{b},maybe"),
            format!("bad.csv:3: column `correct` of episode {b}: `maybe` is no"),
        ),
        (format!("{b},11"), "`11` is no label".to_owned()),
        (format!("{b},inf"), "`inf` is no label".to_owned()),
        (format!("{a},0"), "bad.csv:2 gives it another label".to_owned()),
        (format!("{},1", &b[20..]), "bad.csv:3: column `episode_id`".to_owned()),
        (",1".to_owned(), "bad.csv:3: the row has no `episode_id`".to_owned()),
    ] {
        project.write("bad.csv", format!("episode_id,correct\n{a},1\n{last}\n"));
        project.run("label bad.csv").exits(2).reports(&problem);
    }
    project.write("bad.csv", format!("episode_id,corect\n{a},1\n"));
    project.run("label bad.csv").exits(2).reports("did you mean `correct`?");
    assert_eq!(project.value("SELECT count(*) FROM labels"), 0);
}

#[test]
fn work_in_a_sheet_is_never_overwritten() {
    let project = run_of(4);
    project.run("review -n 2").ok();
    let blank = project.read("sheet.csv");
    for (work, problem) in [
        (blank.replacen(",,\n", ",1,\n", 1), "have not been read"),
        (blank.replacen(",,\n", ",,Hard\n", 1), "stored nowhere else"),
        (blank.replacen(",,\n", ",maybe,\n", 1), "may hold work"),
        ("my,own\nfile,here\n".to_owned(), "may hold work"),
    ] {
        project.write("sheet.csv", &work);
        project.run("review -n 4").exits(2).reports(problem);
        assert_eq!(project.read("sheet.csv"), work);
    }
    project.write("sheet.csv", blank.replacen(",,\n", ",1,Fine\n", 1));
    project.run("label sheet.csv").ok();
    project.run("review -n 4").ok();
    let first = &rows(&project, "sheet.csv")[0];
    assert_eq!([&first["correct"], &first["note"]], ["1", "Fine"]);
    assert_eq!(checked(&project, "")["unlabelled"], 3);
}

#[test]
fn an_id_that_looks_like_a_number_survives() {
    let project = Project::new();
    project.write("traces.jsonl", format!("{}\n", episode("007", 0, 1.0)));
    project.run("import traces.jsonl").ok();
    assert_eq!(ids(&project), ["id:007"]);
    project.write("sheet.csv", project.read("sheet.csv").replace(",,\n", ",1,\n"));
    project.run("label sheet.csv").ok();
    assert_eq!(project.rows("SELECT episode_id, sampled FROM labels"), json!([["007", 1]]));
}

#[test]
fn a_second_person_who_agrees_is_recorded_too() {
    let project = run_of(2);
    let [a, b] = &ids(&project)[..] else { panic!() };
    for (author, said) in [("sam", 1), ("kim", 0), ("kim", 0)] {
        project.write("filled.csv", format!("episode_id,correct\n{a},1\n{b},{said}\n"));
        project.run(format!("label filled.csv --author {author}")).ok();
    }
    let sql = "SELECT author, count(*), sum(latest) FROM labels GROUP BY 1 ORDER BY 1";
    assert_eq!(project.rows(sql), json!([["kim", 2, 2], ["sam", 2, 0]]));
}
