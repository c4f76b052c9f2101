//! Reports each budget's limit and spending, for `git pcc budget`.

use pcc_agent::prices::Prices;
use pcc_core::error::Result;
use pcc_core::units::round_cost;
use pcc_core::{RunId, lossy_path};
use pcc_repo::project::Project;
use pcc_repo::views::stats::{self, Estimate};
use pcc_store::ledger::{Ledger, Scope};
use serde::Serialize;

use super::account::{Account, Spender};

/// One budget. A run and a batch each start from nothing, so their rows have only the limit.
#[derive(Serialize)]
pub struct Row {
    pub scope: Scope,
    pub limit_usd: Option<f64>,
    pub spent_usd: Option<f64>,
    pub model_usd: Option<f64>,
    pub sandbox_usd: Option<f64>,
    pub left_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct Report {
    pub budgets: Vec<Row>,
    /// What one more run is likely to cost.
    pub estimate: Option<Estimate>,
    pub prices: &'static Prices,
    pub prices_file: String,
}

pub fn report(project: Option<&Project>) -> Result<Report> {
    let settings = project.map_or_else(Project::user_settings, |project| project.settings.clone());
    let new_spender = || Spender::without_a_flag(RunId::random());
    let account = Account::new(&settings, new_spender(), new_spender())?;
    let ledger = Ledger::open()?;
    // This charges the holds of dead processes, so that the rows include them.
    account.remaining(&ledger)?;

    let mut budgets = Vec::new();
    for scope in [Scope::Run, Scope::Batch, Scope::Day, Scope::Month] {
        let limit_usd = account.limit(scope);
        let spent = match scope {
            Scope::Day | Scope::Month => Some(ledger.spent(scope, &account.payer())?),
            Scope::Run | Scope::Batch => None,
        };
        budgets.push(Row {
            scope,
            limit_usd,
            spent_usd: spent.map(|spent| round_cost(spent.total())),
            model_usd: spent.map(|spent| round_cost(spent.model)),
            sandbox_usd: spent.map(|spent| round_cost(spent.sandbox)),
            left_usd: limit_usd
                .zip(spent)
                .map(|(limit, spent)| round_cost(limit - spent.total()).max(0.0)),
        });
    }
    Ok(Report {
        budgets,
        estimate: stats::estimate(project, None),
        prices: Prices::current()?,
        prices_file: lossy_path(&Prices::user_file()?),
    })
}
