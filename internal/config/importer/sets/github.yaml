# Model-labelled, from the tools of github/github-mcp-server at 64a49f34.
#
# No call says whether its repository is public, so whatever others can see there is a send to OWNER/REPO.
# Conditions name the harmless values, so that a value that is added later counts as harmful.
server: github-mcp-server
title: "GitHub's MCP server"
shared:
  - &repository 'params.owner + "/" + params.repo'
  - &sends {risk: external_send, to: *repository}
  - &rewrites {risk: destructive, to: *repository}
tools:
  get_me: {name: accounts.me, risk: read}
  search_orgs: {name: accounts.search_orgs, risk: read}
  search_users: {name: accounts.search_users, risk: read}
  get_team_members: {name: accounts.team_members, risk: read}
  get_teams: {name: accounts.teams, risk: read}
  list_branches: {name: branches.list, risk: read}
  get_file_blame: {name: code.blame, risk: read}
  get_file_contents: {name: code.read, risk: read}
  search_code: {name: code.search, risk: read}
  get_repository_tree: {name: code.tree, risk: read}
  get_commit: {name: commits.get, risk: read}
  list_commits: {name: commits.list, risk: read}
  search_commits: {name: commits.search, risk: read}
  list_discussion_categories: {name: discussions.categories, risk: read}
  get_discussion_comments: {name: discussions.comments, risk: read}
  get_discussion: {name: discussions.get, risk: read}
  list_discussions: {name: discussions.list, risk: read}
  issue_dependency_read: {name: issues.dependencies, risk: read}
  list_issue_fields: {name: issues.fields, risk: read}
  find_duplicate: {name: issues.find_duplicates, risk: read}
  issue_read: {name: issues.get, risk: read}
  list_issues: {name: issues.list, risk: read}
  search_issues: {name: issues.search, risk: read}
  list_issue_types: {name: issues.types, risk: read}
  get_label: {name: labels.get, risk: read}
  list_label: {name: labels.list, risk: read}
  get_notification_details: {name: notifications.get, risk: read}
  list_notifications: {name: notifications.list, risk: read}
  projects_get: {name: projects.get, risk: read}
  projects_list: {name: projects.list, risk: read}
  pull_request_read: {name: pulls.get, risk: read}
  list_pull_requests: {name: pulls.list, risk: read}
  search_pull_requests: {name: pulls.search, risk: read}
  get_release_by_tag: {name: releases.get, risk: read}
  get_tag: {name: releases.get_tag, risk: read}
  get_latest_release: {name: releases.latest, risk: read}
  list_releases: {name: releases.list, risk: read}
  list_tags: {name: releases.list_tags, risk: read}
  list_repository_collaborators: {name: repos.collaborators, risk: read}
  ui_get: {name: repos.form_choices, risk: read}
  search_repositories: {name: repos.search, risk: read}
  list_starred_repositories: {name: repos.starred, risk: read}
  get_global_security_advisory: {name: security.get_advisory, risk: read}
  get_code_scanning_alert: {name: security.get_code_alert, risk: read}
  get_dependabot_alert: {name: security.get_dependency_alert, risk: read}
  get_code_quality_finding: {name: security.get_quality_finding, risk: read}
  list_global_security_advisories: {name: security.list_advisories, risk: read}
  list_code_scanning_alerts: {name: security.list_code_alerts, risk: read}
  list_dependabot_alerts: {name: security.list_dependency_alerts, risk: read}
  list_org_repository_security_advisories: {name: security.list_org_advisories, risk: read}
  list_repository_security_advisories: {name: security.list_repo_advisories, risk: read}
  get_gist: {name: snippets.get, risk: read}
  list_gists: {name: snippets.list, risk: read}
  actions_get: {name: workflows.get, risk: read}
  actions_list: {name: workflows.list, risk: read}
  get_job_logs: {name: workflows.logs, risk: read}

  create_branch:
    name: branches.create
    <<: *sends
    knows: [branch, from_branch, owner, repo]
  delete_file:
    name: code.delete
    why: Workflows and code owners decide who may do what.
    <<: *rewrites
    when:
      - {if: 'params.path.matches("(?i)[.]github|codeowners")', floor: permissions}
  push_files:
    name: code.push
    why: Workflows and code owners decide who may do what.
    <<: *rewrites
    when:
      - {if: 'params.files.exists(f, f.path.matches("(?i)[.]github|codeowners"))', floor: permissions}
  create_or_update_file:
    name: code.write
    why: Workflows and code owners decide who may do what.
    <<: *rewrites
    when:
      - {if: 'params.path.matches("(?i)[.]github|codeowners")', floor: permissions}
  discussion_comment_write:
    name: discussions.write_comment
    why: Every method but add finds its comment by an id, which can be in any repository.
    risk: external_send
    to: 'params.?owner.orValue("unknown") + "/" + params.?repo.orValue("unknown")'
    when:
      - {if: 'params.method != "add"', risk: destructive}
    knows: [body, commentNodeID, discussionNumber, method, owner, repo]
  add_sub_issue:
    name: issues.add_child
    <<: *sends
    when:
      - {if: 'params.?replace_parent.orValue(false) != false', risk: destructive}
    knows: [issue_number, owner, replace_parent, repo, sub_issue_id]
  assign_copilot_to_issue:
    name: issues.assign_agent
    why: This sets another agent to work, outside the gateway and perhaps at a cost.
    risk: admin
    floor: integration
    to: *repository
    knows: [base_ref, custom_instructions, issue_number, owner, repo]
  assign_copilot_to_issue_with_intent:
    name: issues.assign_agent_with_intent
    why: This sets another agent to work, outside the gateway and perhaps at a cost.
    risk: admin
    floor: integration
    to: *repository
    knows: [base_ref, confidence, custom_instructions, is_suggestion, issue_number, owner, rationale, repo]
  add_issue_comment:
    name: issues.comment
    <<: *sends
    knows: [body, comment_id, issue_number, owner, reaction, repo]
  create_issue:
    name: issues.create
    <<: *sends
    knows: [body, owner, repo, title]
  add_issue_reaction:
    name: issues.react
    <<: *sends
    knows: [content, issue_number, owner, repo]
  add_issue_comment_reaction:
    name: issues.react_to_comment
    <<: *sends
    knows: [comment_id, content, owner, repo]
  remove_sub_issue: {name: issues.remove_child, risk: destructive}
  reprioritize_sub_issue: {name: issues.reorder_child, risk: destructive}
  update_issue_assignees:
    name: issues.set_assignees
    <<: *rewrites
  update_issue_body:
    name: issues.set_body
    <<: *rewrites
  set_issue_fields:
    name: issues.set_fields
    <<: *rewrites
  update_issue_labels:
    name: issues.set_labels
    <<: *rewrites
  update_issue_milestone:
    name: issues.set_milestone
    <<: *rewrites
  update_issue_state:
    name: issues.set_state
    <<: *rewrites
  update_issue_title:
    name: issues.set_title
    <<: *rewrites
  update_issue_type:
    name: issues.set_type
    <<: *rewrites
  issue_write:
    name: issues.write
    <<: *sends
    when:
      - {if: 'params.method != "create"', risk: destructive}
    knows: [assignees, body, duplicate_of, issue_fields, issue_number, labels, method, milestone, owner, repo, state,
      state_reason, title, type]
  sub_issue_write:
    name: issues.write_child
    <<: *sends
    when:
      - {if: 'params.method != "add"', risk: destructive}
      - {if: 'params.?replace_parent.orValue(false) != false', risk: destructive}
    knows: [after_id, before_id, issue_number, method, owner, replace_parent, repo, sub_issue_id]
  issue_dependency_write:
    name: issues.write_dependency
    <<: *sends
    when:
      - {if: 'params.method != "add"', risk: destructive}
      - {if: 'has(params.related_owner) || has(params.related_repo)', floor: other_workspace}
    knows: [issue_number, method, owner, related_issue_number, related_owner, related_repo, repo, type]
  label_write:
    name: labels.write
    <<: *sends
    when:
      - {if: 'params.method != "create"', risk: destructive}
    knows: [color, description, method, name, new_name, owner, repo]
  dismiss_notification:
    name: notifications.dismiss
    why: It can hide something that a person has not seen.
    risk: destructive
  mark_all_notifications_read: {name: notifications.mark_all_read, risk: destructive}
  manage_notification_subscription:
    name: notifications.subscribe
    risk: write
    when:
      - {if: 'params.action != "watch"', risk: destructive}
    knows: [action, notificationID]
  manage_repository_notification_subscription:
    name: notifications.subscribe_repo
    risk: write
    when:
      - {if: 'params.action != "watch"', risk: destructive}
    knows: [action, owner, repo]
  projects_write:
    name: projects.write
    risk: external_send
    to: 'params.owner + "/projects/"'
    when:
      - {if: '!(params.method in ["add_project_item", "create_project", "create_project_view", "create_project_status_update"])', risk: destructive}
    knows: [body, field_name, filter, issue_number, item_id, item_owner, item_repo, item_type, items,
      iteration_duration, iterations, layout, method, name, owner, owner_type, project_number,
      pull_request_number, start_date, status, target_date, title, updated_field, view_id, visible_field_names,
      visible_fields]
  create_pull_request:
    name: pulls.create
    <<: *sends
    when:
      - {if: 'params.?maintainer_can_modify.orValue(false) != false', floor: permissions}
    knows: [base, body, draft, head, maintainer_can_modify, owner, repo, reviewers, title]
  merge_pull_request:
    name: pulls.merge
    <<: *rewrites
    floor: commitment
  update_pull_request_body:
    name: pulls.set_body
    <<: *rewrites
  update_pull_request_draft_state:
    name: pulls.set_draft_state
    <<: *rewrites
  update_pull_request_state:
    name: pulls.set_state
    <<: *rewrites
  update_pull_request_title:
    name: pulls.set_title
    <<: *rewrites
  update_pull_request:
    name: pulls.update
    <<: *rewrites
    when:
      - {if: 'params.?maintainer_can_modify.orValue(false) != false', floor: permissions}
  update_pull_request_branch: {name: pulls.update_branch, risk: destructive}
  create_repository:
    name: repos.create
    risk: write
    when:
      - {if: 'params.?private.orValue(false) != true', floor: publish}
      - {if: 'params.?organization.orValue("") != ""', floor: other_workspace}
    knows: [autoInit, description, name, organization, private]
  delete_repository:
    name: repos.delete
    risk: [destructive, admin]
  fork_repository:
    name: repos.fork
    why: A fork of a public repository is public, and one of a private repository copies its code.
    risk: write
    floor: publish
    when:
      - {if: 'params.?organization.orValue("") != ""', floor: other_workspace}
    knows: [organization, owner, repo]
  star_repository:
    name: repos.star
    why: Stars are public.
    risk: write
    floor: publish
    knows: [owner, repo]
  unstar_repository: {name: repos.unstar, risk: destructive}
  add_comment_to_pending_review:
    name: reviews.add_pending_comment
    <<: *sends
    knows: [body, line, owner, path, pullNumber, repo, side, startLine, startSide, subjectType]
  add_pull_request_review_comment:
    name: reviews.comment
    <<: *sends
    knows: [body, line, owner, path, pullNumber, repo, side, startLine, startSide, subjectType]
  create_pull_request_review:
    name: reviews.create
    <<: *sends
    when:
      - {if: 'params.?event.orValue("COMMENT") != "COMMENT" && params.event != "REQUEST_CHANGES"', floor: commitment}
    knows: [body, commitID, event, owner, pullNumber, repo]
  delete_pending_pull_request_review: {name: reviews.delete_pending, risk: destructive}
  add_pull_request_review_comment_reaction:
    name: reviews.react
    <<: *sends
    knows: [comment_id, content, owner, repo]
  add_reply_to_pull_request_comment:
    name: reviews.reply
    <<: *sends
    knows: [body, commentId, owner, pullNumber, reaction, repo]
  request_pull_request_reviewers:
    name: reviews.request
    <<: *sends
    knows: [owner, pullNumber, repo, reviewers]
  request_copilot_review:
    name: reviews.request_agent
    why: This sets another agent to work, outside the gateway and perhaps at a cost.
    risk: admin
    floor: integration
    knows: [owner, pullNumber, repo]
  resolve_review_thread: {name: reviews.resolve, risk: destructive}
  submit_pending_pull_request_review:
    name: reviews.submit
    <<: *sends
    when:
      - {if: 'params.?event.orValue("COMMENT") != "COMMENT" && params.event != "REQUEST_CHANGES"', floor: commitment}
    knows: [body, event, owner, pullNumber, repo]
  unresolve_review_thread: {name: reviews.unresolve, risk: destructive}
  pull_request_review_write:
    name: reviews.write
    <<: *sends
    when:
      - {if: '!(params.method in ["create", "submit_pending"])', risk: destructive}
      - {if: 'params.?event.orValue("COMMENT") != "COMMENT" && params.event != "REQUEST_CHANGES"', floor: commitment}
    knows: [body, commitID, event, method, owner, pullNumber, repo, threadId]
  get_secret_scanning_alert:
    name: security.get_secret_alert
    why: An alert can hold the leaked credential itself.
    risk: [read, admin]
  list_secret_scanning_alerts:
    name: security.list_secret_alerts
    why: An alert can hold the leaked credential itself.
    risk: [read, admin]
  create_gist:
    name: snippets.create
    why: Anyone with its link can read even a secret one.
    risk: external_send
    to: '"snippets"'
    when:
      - {if: 'params.?public.orValue(true) != false', floor: publish}
    knows: [content, description, filename, public]
  update_gist:
    name: snippets.update
    why: Nothing in a call says whether it is public.
    risk: destructive
    floor: publish
    to: '"snippets"'
  actions_run_trigger:
    name: workflows.run
    why: A workflow runs with the repository's secrets and can deploy. Cancelling and deleting logs lose work.
    risk: destructive
    when:
      - {if: '!(params.method in ["cancel_workflow_run", "delete_workflow_run_logs"])', risk: admin}
