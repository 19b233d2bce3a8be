-- An operator's view of the jobs.

-- Returns the fields that `a.fields` names, after the ID, for each job in `a.ids` of `a.tenant` or of anyone.
function operations.describe(a)
  local rows = {}
  for _, id in ipairs(a.ids) do
    local tenant = call('HGET', job_key(id), 'tenant')
    if tenant and (a.tenant or tenant) == tenant then
      rows[#rows + 1] = {id, unpack(call('HMGET', job_key(id), unpack(a.fields)))}
    end
  end
  return {now, rows}
end

function operations.cancel_job(a)
  allow_writes_when_full()
  local tenant = call('HGET', job_key(a.id), 'tenant')
  if not tenant or (a.tenant or tenant) ~= tenant then return false end
  stop_waiting(job_key(a.id))
  finish(a.id, a.completion)
  count('jobs|cancelled')
  return true
end
