-- A cast to json would fail on a message that quotes a NUL.
UPDATE insights SET trace_id = COALESCE(substring(body FROM '"trace_id":"(\w+)"'), ''), delegation = COALESCE(substring(body FROM '"delegation":"(\w+)"'), '');
