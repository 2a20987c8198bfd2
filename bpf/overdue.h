/* `timeout` for a DNS query over UDP: keeps its question, to answer it with SERVFAIL. */
#pragma once

#include "connect.h"
#include "queries.h"

/* By flow, while a query with a `timeout` waits. Resolvers ignore an answer without the question.
 */
MAP(shunt_questions, HASH, __u32, struct text, DEFAULT_FLOWS, BPF_F_NO_PREALLOC);

/* The job's query is still in SCRATCH_TEXT. */
FUNCTION question_keep(struct __sk_buff *skb, const struct job *job, struct flow *flow)
{
	struct text *text = (void *)scratch_at(SCRATCH_TEXT);
	__u32 flow_id;

	if (!job || !flow || !text)
		return 0;
	link_save(skb, job, &flow->link);
	flow_id = job->flow_id; /* Linux 6.1 takes no key from an argument's memory */
	return bpf_map_update_elem(&shunt_questions, &flow_id, text, BPF_ANY);
}

INLINE void question_forget(const struct flow *flow, __u32 flow_id)
{
	if (flow->link.ifindex)
		bpf_map_delete_elem(&shunt_questions, &flow_id);
}

/* What the sweep sends out of the flow's device: the answer if the caller is that way, and else the
 * query again, which TC egress turns round. NULL if it was not kept. */
INLINE struct text *question_prompt(const struct flow *flow, __u32 flow_id)
{
	struct text *text = bpf_map_lookup_elem(&shunt_questions, &flow_id);

	if (text && flow->link.sender == SERVER)
		query_answer(text, DNS_SERVFAIL);
	else if (text)
		query_frame(text);
	return text;
}

/* Whether the job's query is such a prompt. */
FUNCTION query_is_prompt(struct job *job)
{
	struct flow *flow;
	bool prompted;

	if (!job || flow_open(job) != FLOW_LOCKED)
		return false;
	flow = flow_at(job->flow_id);
	if (!flow)
		return false;
	prompted = flow->flags & FLOW_PROMPTED && flow->link.sender == CALLER;
	flow->flags &= ~FLOW_PROMPTED;
	flow_unlock(flow);
	job->flow_id = NO_FLOW;
	if (prompted)
		job->reason = REASON_TIMEOUT;
	return prompted;
}
