UPDATE insights SET trace_id = COALESCE(json_extract(body, '$.trace_id'), ''), delegation = COALESCE(json_extract(body, '$.delegation'), '');
