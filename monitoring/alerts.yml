# Prometheus alert rules. They assume that the service is scraped under the job name "ltr".
groups:
  - name: ltr
    rules:
      - alert: LtrDown
        expr: up{job="ltr"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: The search service does not answer scrapes.
      - alert: LtrOverloaded
        expr: sum by (job) (rate(ltr_overload_refusals_total[5m])) > 0.01 * sum by (job) (rate(ltr_searches_total[5m]))
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of searches are turned away. Add workers.
      - alert: LtrNotLogging
        expr: sum by (job) (rate(ltr_fallbacks_total{reason="not_logged"}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Searches are not reaching the event log. Check the disk.
      - alert: LtrSlow
        # Raise this above the cross-encoder's budget for as long as that is what serves.
        expr: histogram_quantile(0.99, sum by (job, le) (rate(ltr_stage_seconds_bucket{stage="total"}[5m]))) > 0.15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1% of searches take over 150 ms.
      - alert: LtrZeroResults
        expr: sum by (job) (rate(ltr_zero_results_total[30m])) > 0.15 * sum by (job) (rate(ltr_searches_total[30m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over 15% of searches find nothing.
      - alert: LtrNoModel
        expr: sum by (job) (rate(ltr_fallbacks_total{reason="no_model"}[10m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Searches are ranked without LambdaMART. `ltr status` says why.
      - alert: LtrRerankerFailing
        expr: sum by (job) (rate(ltr_reranker_failures_total[10m])) > 0.05 * sum by (job) (rate(ltr_searches_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cross-encoder fails or runs out of time on over 5% of searches.
      - alert: LtrSimilarityFell
        expr: |
          sum by (job) (rate(ltr_top_similarity_sum[1h])) / sum by (job) (rate(ltr_top_similarity_count[1h]))
          < 0.8 * sum by (job) (rate(ltr_top_similarity_sum[7d])) / sum by (job) (rate(ltr_top_similarity_count[7d]))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Queries are further from their best match than they were this week.
      - alert: LtrNoFeedback
        expr: sum by (job) (increase(ltr_feedback_total[6h])) == 0 and sum by (job) (increase(ltr_searches_total[6h])) > 500
        labels: {severity: warning}
        annotations:
          summary: Searches arrive but no clicks do. Drop this rule if clicks come only as files.
      - alert: LtrEditsWaiting
        expr: max by (job) (min_over_time(ltr_edits_waiting[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Edits have been waiting for the index for 15 minutes. The service's log says why.
      - alert: LtrModelOld
        expr: max by (job) (ltr_model_age_seconds) > 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The live model is over 30 days old. `ltr models` shows what was refused.
      - alert: LtrClusterFailing
        expr: |
          sum by (job) (rate(ltr_cluster_failures_total[5m])) > 0
          or sum by (job) (rate(ltr_fallbacks_total{reason="partial_index"}[5m])) > 0.01 * sum by (job) (rate(ltr_searches_total[5m]))
        for: 5m
        labels: {severity: page}
        annotations:
          summary: The search cluster is not answering, or only in part.
      - alert: LtrReplicaBehind
        expr: ltr_replica_behind == 1 or ltr_spool_age_seconds > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot follow MLflow or cannot send its events. Its log says why.
