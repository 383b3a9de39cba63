//! Each recipe routes and refuses as its text says. A test is named after its recipe's heading.

mod applications;
mod php;
mod rig;
mod sign_on;
mod tasks;

#[test]
fn every_recipe_has_a_test() {
    let tests = [
        include_str!("recipes/applications.rs"),
        include_str!("recipes/php.rs"),
        include_str!("recipes/sign_on.rs"),
        include_str!("recipes/tasks.rs"),
    ];
    let sections = crate::markdown::page("docs/recipes.md");
    for recipe in sections.iter().filter(|section| section.level == 3) {
        let start = format!("Recipe::new({:?})", recipe.title);
        let has_test = tests.iter().any(|source| source.contains(&start));
        assert!(has_test, "no test has {start}");
    }
}
