//! Every action that a caller can request, and the permission that each needs.

use terse_model::Role;

/// The least permission that a caller must have for an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Permission {
    Nothing,
    AnyKey,
    /// An editor's key or, with `--anonymous`, no key at all.
    EditorOrAnonymous,
    Editor,
    Manager,
    Admin,
}

impl Permission {
    pub fn is_met_without_key(self, anonymous: bool) -> bool {
        self == Self::Nothing || (anonymous && self == Self::EditorOrAnonymous)
    }

    pub fn is_met_by(self, role: Role) -> bool {
        match self {
            Self::Nothing | Self::AnyKey => true,
            Self::EditorOrAnonymous | Self::Editor => role.includes(Role::Editor),
            Self::Manager => role.includes(Role::Manager),
            Self::Admin => role == Role::Admin,
        }
    }
}

macro_rules! actions {
    ($($action:ident $name:literal $is_change:literal $permission:ident,)+) => {
        /// One operation of the service.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Action {
            $($action),+
        }

        impl Action {
            /// Returns the action's name in the audit log and in the OpenAPI document.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$action => $name),+
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                [$(Self::$action),+].into_iter().find(|action| action.name() == name)
            }

            pub fn is_change(self) -> bool {
                [$($is_change),+][self as usize]
            }

            pub fn permission(self) -> Permission {
                match self {
                    $(Self::$action => Permission::$permission),+
                }
            }
        }
    };
}

// The columns are the action, its name, whether it changes anything, and its permission.
actions! {
    CreateLink      "create_link"      true  EditorOrAnonymous,
    CreateBatch     "create_batch"     true  Editor,
    ReadLink        "read_link"        false AnyKey,
    EditLink        "edit_link"        true  Editor,
    DeleteLink      "delete_link"      true  Editor,
    EraseLink       "erase_link"       true  Editor,
    ReadHistory     "read_history"     false AnyKey,
    UndoLink        "undo_link"        true  Editor,
    CreateOperation "create_operation" false Editor,
    UndoOperation   "undo_operation"   true  Editor,
    ReadChanges     "read_changes"     false AnyKey,
    ListLinks       "list_links"       false AnyKey,
    ChangeLinks     "change_links"     true  Editor,
    ImportLinks     "import_links"     true  Editor,
    ExportLinks     "export_links"     false AnyKey,
    DrawQr          "draw_qr"          false AnyKey,
    ReadLinkStats   "read_link_stats"  false AnyKey,
    ReadStats       "read_stats"       false AnyKey,
    ReadMe          "read_me"          false AnyKey,
    SignIn          "sign_in"          false AnyKey,
    BeginSignOn     "begin_sign_on"    false Nothing,
    SingleSignOn    "single_sign_on"   true  Nothing,
    CreateSession   "create_session"   false Nothing,
    SwitchOwner     "switch_owner"     false AnyKey,
    EndSession      "end_session"      true  AnyKey,
    ListSessions    "list_sessions"    false Admin,
    EndSessions     "end_sessions"     true  Admin,
    ReadCluster     "read_cluster"     false Admin,
    ReadAudit       "read_audit"       false Admin,
    CreateOwner     "create_owner"     true  Admin,
    ListOwners      "list_owners"      false AnyKey,
    ReadOwner       "read_owner"       false AnyKey,
    EditOwner       "edit_owner"       true  Manager,
    CreateKey       "create_key"       true  Manager,
    ListKeys        "list_keys"        false Manager,
    RevokeKey       "revoke_key"       true  Manager,
    RevokeKeys      "revoke_keys"      true  Manager,
    CreateDomain    "create_domain"    true  Admin,
    ListDomains     "list_domains"     false AnyKey,
    ReadDomain      "read_domain"      false AnyKey,
    EditDomain      "edit_domain"      true  Admin,
    DeleteDomain    "delete_domain"    true  Admin,
    CreateWebhook   "create_webhook"   true  Editor,
    ListWebhooks    "list_webhooks"    false Editor,
    ReadWebhook     "read_webhook"     false Editor,
    DeleteWebhook   "delete_webhook"   true  Editor,
    SetRules        "set_rules"        true  Admin,
    ListRules       "list_rules"       false Admin,
    DeleteRule      "delete_rule"      true  Admin,
    CreateReport    "create_report"    true  Nothing,
    ListReports     "list_reports"     false Admin,
    ResolveReport   "resolve_report"   true  Admin,
}

impl Action {
    /// Whether it reveals an owner's links on all domains, without a way to leave some out.
    pub fn spans_domains(self) -> bool {
        use Action::*;
        matches!(self, ReadStats | CreateWebhook | ListWebhooks | ReadWebhook | DeleteWebhook)
    }
}
