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
    Admin,
}

impl Permission {
    pub fn is_met_without_key(self, anonymous: bool) -> bool {
        self == Self::Nothing || (anonymous && self == Self::EditorOrAnonymous)
    }

    pub fn is_met_by(self, role: Role) -> bool {
        match self {
            Self::Nothing | Self::AnyKey => true,
            Self::EditorOrAnonymous | Self::Editor => role != Role::Viewer,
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
    ReadCluster     "read_cluster"     false Admin,
    CreateKey       "create_key"       true  Admin,
    ListKeys        "list_keys"        false Admin,
    RevokeKey       "revoke_key"       true  Admin,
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
