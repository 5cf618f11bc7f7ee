package importer_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestAReadThatSaysItChangesSomethingIsNotTrusted(t *testing.T) {
	for want, cases := range map[string][]string{
		"destructive": {
			"apps_uninstall|", "auth.revoke|", "files_remote_share|", "deleteUser|Returns the user.", "get_or_create_user|", "list_delete|",
			"update_list|", "logout|", "fetch_and_delete|", "set_topic|", "a|Revokes a token.", "a|Share a remote file into a channel.",
			"a|Permanently deletes messages.", "a|This endpoint will cancel the order.", "a|Use this tool to send a message.",
			"next|Returns the next message and deletes it.", "get_mail|Lists new mail. Marks them as read.", "a|<p>Opens a dialog.</p>",
		},
		"read": {
			"list_deleted_items|", "get_updates|", "get_date|Returns the date it was created", "order_list|", "open_issues|“Open” orders only",
			"get_delete_status|", "upload_status|", "get_merge_request|", "list_posts|Posts of a user.", "a|Updates for this week",
			"search|Searches mail. Set the limit to 0 for all. Create a token first.", "a|Lists those who can view and delete the file.",
			"installation|Enables an app to find its installation.", "deploy_keys|List deploy keys", "commit_status|", "a|Delete status",
		},
	} {
		for _, c := range cases {
			name, description, _ := strings.Cut(c, "|")
			viaMCP := folder{}.mcp("s", "any", fmt.Sprintf(`{"name": %q, "description": %q, "annotations": {"readOnlyHint": true}}`, name, description))
			viaAPI := must(folder{}.openAPI(fmt.Sprintf(`{"openapi": "3.1.0", "servers": [{"url": "https://shop.example"}],
				"paths": {"/x": {"get": {"operationId": %q, "description": %q}}}}`, name, description)))
			for _, detail := range []string{viaMCP.Added[0].Detail, viaAPI.Added[0].Detail} {
				if !strings.HasPrefix(detail, want) || strings.Contains(detail, "its name or description says") != (want != "read") {
					t.Errorf("%s: %s, want %s", c, detail, want)
				}
			}
		}
	}
}

func TestThePathCanSayThatAGetChangesSomething(t *testing.T) {
	r := must(folder{}.openAPI(`{openapi: 3.1.0, servers: [{url: "https://shop.example"}], paths: {"/orders/{id}/cancel": {get: {operationId: a}},
		"/orders/delete/{id}": {get: {operationId: b}}, "/order/{id}": {get: {operationId: c}}, /order_items: {get: {operationId: getItems}}}}`))
	var risks []string
	for _, c := range r.Added {
		risk, _, _ := strings.Cut(c.Detail, ";")
		risks = append(risks, risk)
	}
	equal(t, risks, "[destructive destructive read read]")
}
